#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/simulation/world.h"

namespace deltaq::simulation {

// Sends one LUW until it has an answer, and sometimes again after that. It
// checks that all answers agree, and keeps them for the Auditor.
class Sender {
 public:
  // An answer of the engine, and the circumstances in which it was decided.
  struct Answer {
    absl::Status status;
    // The engine decided when its head was in this range.
    uint64_t earliest_head = 0;
    uint64_t latest_head = 0;
    // By DataSource.
    std::map<std::string, SourceModel::Purged> purged;
  };

  // `number` is unique in the run.
  Sender(World& world, int number, Luw luw);

  // Makes the next call, unless a reply is outstanding or the sender is done.
  void Step();
  // The same, if that is a small push. Safe to call during a commit.
  void StepIfSmall();
  // Completes a refusal that has arrived since the last call.
  // REQUIRES: no call of the engine is running.
  void NoteCircumstances();

  bool streamed() const { return streamed_; }
  bool waiting() const { return waiting_; }
  bool done() const { return done_ && !unnoted_refusal_; }
  // Whether the engine must remember its answer for a late copy of the LUW.
  bool has_receipt() const;
  // REQUIRES: done() and has_receipt().
  void SendLateCopy();

  const Luw& luw() const { return luw_; }
  // "push", "snapshot" and so on.
  std::string kind() const;
  // Present once the LUW is known to be stored. A reversal has no receipt, so
  // its sender may never learn that.
  const std::optional<v1::PushResponse>& stored() const { return stored_; }
  // How far each queue was cleaned up when the stored reversal was sent.
  const std::map<std::string, SourceModel::Purged>& purged_when_stored() const {
    return purged_when_stored_;
  }
  // The refusals since the last call, without those that a receipt repeated.
  std::vector<Answer> TakeRefusals() { return std::exchange(refusals_, {}); }

  // The base of a snapshot or a setup that the engine decided at this head.
  uint64_t BaseAt(uint64_t head) const;

 private:
  void PrepareRecords();
  void EncodeRecords();
  void AddReplacement(const std::string& source,
                      const std::vector<v1::Records>& messages);
  void AddSteps(const std::vector<v1::Records>& messages);
  bool HasOutdatedRows() const;
  void Reverse();
  void Push();
  void StepUpload();
  void TakeReply(const absl::StatusOr<v1::PushResponse>& reply);
  void TakeStored(v1::PushResponse response);
  void TakeRefusal(const absl::Status& status);

  World& world_;
  const Luw luw_;
  const absl::Time created_;
  const int earlier_refills_;
  v1::UploadHeader header_;
  // The next two are by DataSource.
  std::map<std::string, std::vector<Record>> records_;
  std::map<std::string, const v1::DataSource*> written_under_;
  // The records and replacements of the latest attempt, and
  // World::redefinitions at its start.
  std::vector<v1::UploadRequest> messages_;
  int encoded_at_ = 0;
  // The LUW goes as an upload, not as a small push.
  bool streamed_;

  std::unique_ptr<server::Upload> upload_;
  size_t uploaded_messages_ = 0;
  // The head at the beginning of each upload.
  std::vector<uint64_t> upload_heads_;
  bool waiting_ = false;
  bool done_ = false;

  // What is known so far about the next refusal.
  Answer answer_;
  bool unnoted_refusal_ = false;
  std::vector<Answer> refusals_;
  // The refusal that the receipt of a numbered LUW holds.
  std::optional<absl::Status> first_refusal_;
  std::optional<v1::PushResponse> stored_;
  std::map<std::string, SourceModel::Purged> purged_when_stored_;
};

}  // namespace deltaq::simulation
