#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "deltaq/client.h"
#include "deltaq/consumer.h"
#include "deltaq/target.h"

namespace deltaq {

struct LoadOptions {
  // If an init is due, it carries no data and the target keeps its rows.
  bool init_without_data = false;
  // A subscription's very first init may replace what came from a history that
  // the server does not know. Otherwise such a target stops the loader.
  bool replace_unknown_history = false;
  // How long to try again while the target is busy or away, or while another
  // loader is in the way. Follow tries for ever.
  absl::Duration retry_for = absl::Seconds(30);
  // Rolls back what is not committed, and ends the call.
  std::stop_token stop;

  // Told after each package, and once the request is committed.
  using Observer = std::function<void(const v1::Request&, uint64_t records)>;
  Observer on_progress;
  Observer on_commit;
  // Told of rewinds and retries, in a sentence.
  std::function<void(std::string_view)> on_notice;
};

// Keeps a target equal to a subscription's DataSources, whatever fails: it
// chooses init, delta or repeat, rewinds for a target that was restored, and
// acknowledges only what the target has committed. Not thread-safe, but any
// number of loaders may work on one target.
//
// A target's error marks the request failed, and leaves it repeatable. A target
// that no request can bring up to date gives CHECKPOINT_CONFLICT.
class Loader {
 public:
  // `target` must outlive the loader.
  Loader(const Client& client, std::string subscription, Target& target,
         LoadOptions options = {});

  // Returns once the target has everything that was available at the call.
  absl::Status Load();

  // Loads each push as it comes, and rides out restarts of the server and the
  // target. Returns OK once it is stopped.
  absl::Status Follow();

  // Resets the subscription, and replaces the target's rows by a new init.
  absl::Status Reload();

  // Shows target and source at one position, which it returns, while pushes go
  // on. It opens a full request, loads exactly up to there, and calls `inspect`
  // while the target's transaction holds it there; again, if the loader has to
  // start over. Then `visit` gets the records of that request.
  using Inspector = std::function<absl::Status(const v1::Request& full)>;
  absl::StatusOr<Position> Compare(const Inspector& inspect,
                                   const Consumer::Visitor& visit);

 private:
  using Checkpoint = std::optional<v1::Checkpoint>;

  absl::Status Retry(bool for_ever, const std::function<absl::Status()>& work);
  absl::Status Prepare(const SourceViews& views, bool for_init);
  absl::StatusOr<v1::DescribeSubscriptionResponse> Settle();
  absl::Status LoadRequests(bool follow);
  absl::Status LoadRequest(const v1::Request& request);
  absl::StatusOr<uint64_t> Write(const v1::Request& request);
  absl::Status Apply(const v1::SourceView& view, const RecordBatch& records);
  absl::Status Finish(const v1::Request& request,
                      const absl::StatusOr<uint64_t>& committed);
  absl::Status LoadToFull(const Inspector& inspect,
                          std::optional<v1::Request>& full);
  absl::Status GiveUp(const std::optional<v1::Request>& full,
                      const absl::Status& error) const;
  void Notice(std::string_view sentence) const;

  Consumer consumer_;
  Target& target_;
  LoadOptions options_;
  // What the target held when we last looked.
  Checkpoint held_;
  bool has_settled_ = false;
  // Requests committed so far.
  uint64_t loaded_ = 0;
};

}  // namespace deltaq
