#pragma once

#include <memory>
#include <optional>

#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {

// For calls that are still under way while the test makes others.
class PendingTest : public StateTest {
 protected:
  // Is empty until the engine replies.
  using Answer =
      std::shared_ptr<std::optional<absl::StatusOr<v1::PushResponse>>>;

  // These two run no task.
  Answer StartPush(const std::vector<std::pair<std::string, Lines>>& parts) {
    v1::PushRequest request;
    for (const auto& [source, lines] : parts) {
      *request.mutable_luw()->add_records() = ToRecords(source, lines);
    }
    Answer answer = std::make_shared<Answer::element_type>();
    engine().Push(std::move(request),
                  [answer](auto reply) { *answer = std::move(reply); });
    return answer;
  }

  Answer StartUpload(const std::string& source, const Lines& lines,
                     const std::string& header = "") {
    const auto upload =
        engine().BeginUpload(FromText<v1::UploadHeader>(header)).value();
    for (const std::string& line : lines) {
      EXPECT_EQ(upload->Add(ToRecords(source, {line})), absl::OkStatus());
    }
    Answer answer = std::make_shared<Answer::element_type>();
    upload->Commit({}, [answer](auto reply) { *answer = std::move(reply); });
    return answer;
  }

  // Each LUW is one list of lines for the DataSource s.
  absl::StatusOr<v1::PushBatchResponse> PushBatch(
      const std::vector<Lines>& luws, const std::string& options) {
    auto request = FromText<v1::PushBatchRequest>(options);
    for (const Lines& lines : luws) {
      *request.add_luws()->add_records() = ToRecords("s", lines);
    }
    return rig.Await<v1::PushBatchResponse>(
        [&](auto reply) { engine().PushBatch(request, reply); });
  }
};

}  // namespace deltaq::server
