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
  // By default, an unconfirmed request is repeated. Without one, the init is
  // opened if it is due, and otherwise a delta.
  v1::RequestMode mode = v1::REQUEST_MODE_UNSPECIFIED;
  // How long a delta waits for records, and any new request for a DataSource
  // that is being read again. May be infinite.
  absl::Duration wait;
  // A delta ends at this position at the latest.
  std::optional<Position> through;
  // A delta ends with the LUW that reaches either limit. 0 means no limit.
  uint64_t max_luws = 0;
  uint64_t max_records = 0;
  // What the target holds. The default is the end of the last request that this
  // Consumer has acknowledged, if there is one.
  std::optional<v1::Checkpoint> checkpoint;
  // Further selections for a full request, by the name of the DataSource.
  std::map<std::string, std::vector<Range>> selections;
  // Ends the call, and its retries, with CANCELLED.
  std::stop_token stop;
  // The caller follows a change request, as ViewChange in requests.proto says.
  // Without this, an altered subscription gives SUBSCRIPTION_CHANGED.
  bool accepts_changes = false;
  // The caller still has the sources of this request, the last that it
  // acknowledged. If a delta then comes without any, it has the same ones, and
  // the caller must put them in before Read.
  RequestId known_request{};
  // A small delta brings its records along, so that Read needs no call. It then
  // counts as delivered at once, and only Acknowledge notices a repeat by
  // another consumer.
  bool records_in_answer = false;
  // Whether a new delta carries only the net change of each key.
  v1::Netting netting = v1::NETTING_UNSPECIFIED;
};

struct ReadOptions {
  // Each record gets the fields deltaq_position and deltaq_commit_time after
  // its own: see ReadRequest in consumer.proto.
  bool stamps = false;
  // These DataSources are delivered first, in this order.
  std::vector<std::string> first_sources;
};

// See SettleRequest in consumer.proto.
struct SettleOptions {
  // Lets the subscription's first init overwrite a target that another server
  // loaded.
  bool replace_unknown_history = false;
  // The request to open after settling. Its checkpoint is ignored.
  std::optional<OpenOptions> open;
};

// Returns the schema of the records that a view delivers.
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

  // Returns the subscription's status and what it would receive now. With a
  // checkpoint, the answer also says how that relates to the pointer.
  absl::StatusOr<v1::DescribeSubscriptionResponse> Describe(
      const std::optional<v1::Checkpoint>& checkpoint = {}) const;

  // Moves the subscription's pointer to the checkpoint that a target holds, by
  // acknowledging a request that the target already has, or by rewinding. Pass
  // nullopt if the target has never been loaded. Fails with CHECKPOINT_CONFLICT
  // if only a new init can help, and with UNSUPPORTED if the server is too old.
  // REQUIRES: nobody else commits to the target during the call.
  absl::StatusOr<v1::SettleResponse> Settle(
      const std::optional<v1::Checkpoint>& checkpoint,
      const SettleOptions& options = {});

  // Opens a request. Returns nullopt if a delta found nothing new.
  absl::StatusOr<std::optional<v1::Request>> Open(
      const OpenOptions& options = {}) const;

  // Delivers each record of an opened request once: after a broken connection,
  // it goes on where it was. OK means that the request was read to its end.
  // A copy of the state that lacks any of its rows fails with DAMAGED.
  absl::Status Read(const v1::Request& request, const Visitor& visit,
                    const ReadOptions& options = {}) const;

  // Acknowledge confirms a request and returns the new pointer. Fail leaves it
  // to be repeated. Both are refused if somebody has repeated the request since
  // it was opened, unless its attempt is 0.
  absl::StatusOr<Position> Acknowledge(const v1::Request& request);
  absl::Status Fail(const v1::Request& request, std::string_view message) const;

  // Set the pointer back to the end of a confirmed request, and return it.
  absl::StatusOr<Position> Rewind(RequestId request);
  absl::StatusOr<Position> Rewind(const v1::Checkpoint& checkpoint);

  // Drops the init, so that a new one can follow.
  absl::Status Reset();

  // Makes the next request a change request that replaces the rows of these
  // DataSources. The others go on with their deltas.
  absl::Status Reload(const std::vector<std::string>& sources) const;

  // Has the subscription's status show how many rows of each DataSource the
  // target has set aside.
  absl::Status ReportSetAside(
      const std::map<std::string, uint64_t>& rows) const;

 private:
  absl::StatusOr<Position> Rewind(v1::RewindRequest request);

  std::shared_ptr<ServerPool> pool_;
  std::string subscription_;
  // The last checkpoint that was acknowledged or settled. It lets the server
  // refuse a delta after it was restored from a backup.
  std::optional<v1::Checkpoint> confirmed_;
};

}  // namespace deltaq
