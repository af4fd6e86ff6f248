#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "deltaq/batch.h"
#include "deltaq/client.h"
#include "deltaq/ids.h"
#include "deltaq/subscription.h"
#include "deltaq/v1/consumer.pb.h"

namespace deltaq {

// See OpenRequest in consumer.proto.
struct OpenOptions {
  // Unspecified: repeat if a request is unconfirmed, else init if none is
  // confirmed, else delta.
  v1::RequestMode mode = v1::REQUEST_MODE_UNSPECIFIED;
  // How long a delta waits for records. May be infinite.
  absl::Duration wait;
  std::optional<Position> through;
  uint64_t max_luws = 0;
  uint64_t max_records = 0;
  // What the target holds. Absent: the end of the last request that this
  // Consumer has acknowledged, if there is one.
  std::optional<v1::Checkpoint> checkpoint;
  // By DataSource. Narrows a full request further.
  std::map<std::string, std::vector<Range>> selections;
  // Ends the call, and its retries, with CANCELLED.
  std::stop_token stop;
};

// The schema of the records that a view delivers.
absl::StatusOr<SchemaPtr> SchemaOf(const v1::SourceView& view);

// Reads one subscription: open a request, read it, acknowledge it. Not
// thread-safe.
class Consumer {
 public:
  // Gets each package in order. `view` is one of the request's sources, and the
  // records are valid during the call. An error ends the reading.
  using Visitor = std::function<absl::Status(const v1::SourceView& view,
                                             const RecordBatch& records)>;

  Consumer(const Client& client, std::string subscription);

  const std::string& subscription() const { return subscription_; }

  // With a checkpoint, the answer also says where that stands.
  absl::StatusOr<v1::DescribeSubscriptionResponse> Describe(
      const std::optional<v1::Checkpoint>& checkpoint = {}) const;

  // Nullopt if a delta found nothing new.
  absl::StatusOr<std::optional<v1::Request>> Open(
      const OpenOptions& options = {}) const;

  // Delivers each record of an opened request once: after a broken connection,
  // it goes on where it was. OK means that the request was read to its end.
  absl::Status Read(const v1::Request& request, const Visitor& visit) const;

  // Returns the pointer. Both calls are refused if somebody has repeated the
  // request since, unless its attempt is 0.
  absl::StatusOr<Position> Acknowledge(const v1::Request& request);
  absl::Status Fail(const v1::Request& request, std::string_view message) const;

  // Set the pointer back to the end of a confirmed request, and return it.
  absl::StatusOr<Position> Rewind(RequestId request);
  absl::StatusOr<Position> Rewind(const v1::Checkpoint& checkpoint);

  // Drops the init, so that a new one can follow.
  absl::Status Reset();

 private:
  absl::StatusOr<Position> Rewind(v1::RewindRequest request);

  std::shared_ptr<Connection> connection_;
  std::string subscription_;
  // Lets the server refuse a delta after it was restored from a backup.
  std::optional<v1::Checkpoint> confirmed_;
};

}  // namespace deltaq
