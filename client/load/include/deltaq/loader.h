#pragma once

#include <cstdint>
#include <functional>
#include <map>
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
  // Use this after moving to a new server: it lets the subscription's first
  // init overwrite what the old server loaded. Otherwise such a target is an
  // error.
  bool replace_unknown_history = false;
  // How long to try again while the target is busy or away, or while another
  // loader is in the way. Follow tries for ever.
  absl::Duration retry_for = absl::Seconds(30);
  // Rolls back what is not committed, and ends the call.
  std::stop_token stop;

  // `on_progress` is called after each package, and `on_commit` once the target
  // has committed the request.
  using Observer = std::function<void(const v1::Request&, uint64_t records)>;
  Observer on_progress;
  Observer on_commit;
  // Called with a sentence about each rewind, retry and removed DataSource.
  std::function<void(std::string_view)> on_notice;

  // A delta ends with the LUW that reaches either limit, so a long backlog is
  // loaded in several transactions. 0 means no limit. An init and a change
  // request are never split.
  uint64_t max_luws = 0;
  uint64_t max_records = 0;
  // Each delta carries only the net change of each key. Without this, only a
  // long backlog does, and only if the target ends the same either way.
  bool net = false;

  // Is called with each error of the target after which the loader tries again,
  // and with OK whenever the target is seen to work. It suits a JobReporter.
  std::function<void(const absl::Status&)> on_outcome;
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

  // Loads each push as it comes, and waits through restarts of the server and
  // the target, and while a DataSource is refilled or read again. Returns OK
  // once it is stopped.
  absl::Status Follow();

  // Resets the subscription, and replaces the target's rows by a new init.
  absl::Status Reload();

  // Lets the caller compare target and source at one position while pushes go
  // on, and returns that position. It opens a full request, loads the target up
  // to that request's end, and calls `inspect` while the target is locked. If
  // the loader has to start over, it calls `inspect` again. Then `visit` gets
  // the full request's records, which are complete only if the result is OK.
  using Inspector = std::function<absl::Status(const v1::Request& full)>;
  absl::StatusOr<Position> Compare(const Inspector& inspect,
                                   const Consumer::Visitor& visit);

 private:
  using Checkpoint = std::optional<v1::Checkpoint>;

  // Repeats `work` after transient errors and lost races.
  absl::Status Retry(bool for_ever, const std::function<absl::Status()>& work);
  absl::Status Prepare(const SourceViews& views, bool for_init);

  // Has the server move the pointer to `checkpoint_`.
  // REQUIRES: the target is locked. Otherwise another loader could commit
  // meanwhile, and the server would rewind behind that commit.
  absl::StatusOr<v1::SettleResponse> Settle();

  // Fails as a lost race if the target could follow the change that `status`
  // reports.
  absl::Status StartOverIfChanged(const absl::Status& status) const;

  // Calls LoadRequests, and asks for a reload if the target finds one due.
  absl::Status LoadOrReload(bool follow);
  absl::Status LoadRequests(bool follow);
  absl::Status LoadRequest(const v1::Request& request);

  // A repeated request keeps its fields, so a change that was made to help it
  // would never arrive, nor would the reload of a lost table. If the target has
  // refused such a request, this cancels it and has the loader start over.
  // Otherwise it returns `outcome`.
  absl::Status CancelIfOutdated(const v1::Request& request,
                                const v1::SettleResponse& settled,
                                const absl::Status& outcome);

  v1::Netting NettingFor(const SourceViews& views) const;
  // Has the loader start over, after cancelling the request if it is still the
  // open one.
  absl::Status Cancel(const v1::Request& request, std::string_view notice);
  absl::Status ReportSetAside();

  // Writes a request to the locked target, and returns its number of records.
  absl::StatusOr<uint64_t> Write(const v1::Request& request);

  // Acknowledges or fails the request, by how the target's transaction ended.
  absl::Status ReportOutcome(const v1::Request& request,
                             const absl::StatusOr<uint64_t>& committed);

  // Opens `full`, loads up to its end and calls `inspect`, all under one lock
  // so that no other loader passes that position.
  absl::Status LoadUpToFullRequest(const Inspector& inspect,
                                   std::optional<v1::Request>& full);

  // Returns `error`, after ending the full request if that is not OK. The
  // server allows a subscription only a few open ones.
  absl::Status FailOnError(const std::optional<v1::Request>& full,
                           const absl::Status& error) const;
  void Notice(std::string_view sentence) const;
  void NoteOutcome(const absl::Status& outcome) const;

  Consumer consumer_;
  Target& target_;
  LoadOptions options_;
  // What the target held when we last looked.
  Checkpoint checkpoint_;
  bool has_settled_ = false;
  // Requests committed so far.
  uint64_t commits_ = 0;
  // The last request that was tried was a change request.
  bool met_change_ = false;
  bool has_renewed_change_ = false;
  // `commits_` when the loader last asked for a reload.
  std::optional<uint64_t> commits_at_reload_;
  // What the subscription's status shows as set aside.
  std::map<std::string, uint64_t> set_aside_;
};

}  // namespace deltaq
