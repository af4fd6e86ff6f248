#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "deltaq/errors.h"
#include "google/protobuf/text_format.h"
#include "tests/server/engine/rig.h"

namespace deltaq::server {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message))
      << text;
  return message;
}

// "OK", or the name of the reason.
inline std::string Outcome(const absl::Status& status) {
  return status.ok() ? "OK" : std::string(ReasonName(ReasonOf(status)));
}
template <typename T>
std::string Outcome(const absl::StatusOr<T>& result) {
  return Outcome(result.status());
}

// Its DataSources have the fields K (the key), C (a characteristic that can be
// selected on) and Q (a key figure). Options are protobuf text.
class EngineTest : public testing::Test {
 protected:
  void SetUp() override { Restart(); }
  Engine& engine() { return *rig.engine; }
  void Restart();
  // Lets pushes pause for long enough that the journal is written back.
  void Pause();
  absl::StatusOr<v1::PurgeResponse> Salvage();

  absl::Status Apply(const std::string& source, const std::string& process,
                     const std::string& options = "",
                     const std::string& figure = "");
  absl::Status Subscribe(const std::string& name, const std::string& sources);

  absl::StatusOr<v1::PushResponse> Push(const std::string& source,
                                        const Lines& lines,
                                        const std::string& options = "");
  absl::StatusOr<v1::PushResponse> Push(v1::PushRequest request);
  // One message a line.
  absl::StatusOr<v1::PushResponse> Stream(const std::string& source,
                                          const Lines& lines,
                                          const std::string& header = "");
  absl::StatusOr<v1::PushResponse> Commit(Upload& upload);
  absl::StatusOr<v1::ReverseResponse> Reverse(const std::string& source,
                                              uint64_t position);

  // The request's id is 0 if there is nothing new.
  absl::StatusOr<v1::Request> Open(const std::string& subscription,
                                   const std::string& options = "");
  std::shared_ptr<void> Watch(const std::string& subscription,
                              std::function<void()> wake);
  absl::StatusOr<std::unique_ptr<Delivery>> BeginRead(
      const v1::Request& request, const std::string& cursor = "");
  absl::StatusOr<Lines> Read(const v1::Request& request,
                             const std::string& cursor = "");
  absl::Status Acknowledge(const v1::Request& request);
  // Opens, reads and acknowledges. A failure shows as its reason.
  Lines Pull(const std::string& subscription, const std::string& options = "");

  v1::PurgeResponse Purge(const std::string& options = "");
  v1::SourceStatus SourceStatus(const std::string& source);
  v1::SubscriptionStatus SubscriptionStatus(const std::string& subscription);
  Lines Peek(const std::string& source, const std::string& options = "");

  Rig rig;
};

}  // namespace deltaq::server
