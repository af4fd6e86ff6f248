#pragma once

#include <memory>

#include "tests/simulation/world.h"

namespace deltaq::simulation {

Row RandomRow(World& world, int64_t key, bool with_extra);

// One random LUW, which its producer sends again and again until it has an
// answer.
class Sender {
 public:
  Sender(World& world, int number, bool may_reverse);

  // Does the next thing, if it is not waiting for a reply.
  void Step();
  // A step that cannot block, for use within a commit.
  void StepIfSmall();

  bool done() const { return done_; }
  bool reverses() const { return reversal_.has_value(); }
  // Of a stored LUW. A reversal has no receipt, so it may never learn its own.
  std::optional<uint64_t> position() const { return position_; }
  const std::map<std::string, Posting>& postings() const { return postings_; }

 private:
  void PlanChanges(const std::string& source);
  void PlanContent(const std::string& source);
  void PlanReversal();
  void AddRecords(const std::string& source, const server::Lines& lines);
  void StepUpload();
  void Answer(const absl::StatusOr<uint64_t>& answer);

  World& world_;
  std::map<std::string, Posting> postings_;
  v1::UploadHeader header_;
  std::vector<v1::Records> records_;
  std::optional<v1::ReverseRequest> reversal_;
  bool streamed_;

  std::unique_ptr<server::Upload> upload_;
  size_t uploaded_ = 0;
  bool waiting_ = false;
  bool done_ = false;
  std::optional<uint64_t> position_;
};

}  // namespace deltaq::simulation
