#include "deltaq/loader.h"

#include <algorithm>
#include <random>
#include <set>
#include <utility>

#include "absl/time/clock.h"
#include "base/try.h"
#include "client/sdk/retry.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/type_changes.h"

namespace deltaq {
namespace {

constexpr absl::Duration kFirstLoadPause = absl::Milliseconds(20);
constexpr absl::Duration kLongestLoadPause = absl::Seconds(2);

// A target's transaction, rolled back unless it is committed.
class TargetLock {
 public:
  explicit TargetLock(Target& target) : target_(target) {}
  TargetLock(const TargetLock&) = delete;
  TargetLock& operator=(const TargetLock&) = delete;
  ~TargetLock() {
    if (checkpoint_) {
      target_.Rollback();
    }
  }

  absl::StatusOr<std::optional<v1::Checkpoint>> Begin() {
    auto checkpoint = target_.Begin();
    checkpoint_ = checkpoint.ok();
    return checkpoint;
  }

  absl::Status Commit() {
    DQ_TRY(target_.Commit());
    checkpoint_ = false;
    return absl::OkStatus();
  }

 private:
  Target& target_;
  bool checkpoint_ = false;
};

bool SameCheckpoint(const std::optional<v1::Checkpoint>& a,
                    const std::optional<v1::Checkpoint>& b) {
  return a && b ? a->init() == b->init() && a->epoch() == b->epoch() &&
                      a->position() == b->position()
                : a.has_value() == b.has_value();
}

absl::Status CheckPairings(const SourceViews& views, const Target& target) {
  for (const v1::SourceView& view : views) {
    DQ_ASSIGN(const TargetKind kind, target.KindOf(view.source()));
    DQ_TRY(CheckPairing(view, kind));
  }
  return absl::OkStatus();
}

absl::Status LostRace() {
  return Error(Reason::kPointerMoved,
               "another loader or an operator has moved the subscription");
}

// Someone else acted on the subscription first, so the loader must start over.
bool IsLostRace(const absl::Status& status) {
  switch (ReasonOf(status)) {
    case Reason::kPointerMoved:
    case Reason::kStaleAttempt:
    case Reason::kReaderActive:
    case Reason::kRequestOpen:
    case Reason::kRequestClosed:
    case Reason::kUnknownRequest:
    case Reason::kAlreadyInitialized:
    case Reason::kNeedsInit:
      return true;
    default:
      return false;
  }
}

// Spreads pauses, so that two loaders do not collide again and again.
absl::Duration WithJitter(absl::Duration longest) {
  std::random_device random;
  return longest * std::uniform_real_distribution(0.5, 1.0)(random);
}

// Lets the request be read even if another loader repeats it meanwhile. That is
// safe while we hold the target's lock.
v1::Request AtAnyAttempt(v1::Request request) {
  request.set_attempt(0);
  return request;
}

// Returns `views` with the types of those fields that are wider in `present`.
SourceViews Widened(SourceViews views, const SourceViews& present) {
  for (v1::SourceView& view : views) {
    const auto now =
        std::ranges::find(present, view.source(), &v1::SourceView::source);
    for (int i = 0; now != present.end() && i < view.field_ids_size(); ++i) {
      const auto id = std::ranges::find(now->field_ids(), view.field_ids(i));
      if (id == now->field_ids().end()) {
        continue;
      }
      const std::string& type =
          now->fields(static_cast<int>(id - now->field_ids().begin())).type();
      const auto from = FieldType::Parse(view.fields(i).type());
      const auto to = FieldType::Parse(type);
      if (from.ok() && to.ok() &&
          ChangeOfType(*from, *to) == TypeChange::kWider) {
        view.mutable_fields(i)->set_type(type);
      }
    }
  }
  return views;
}

// Whether a DataSource of `views` has other fields in `present`.
bool HasOtherFields(const SourceViews& views, const SourceViews& present) {
  const auto bytes = [](const v1::Field& field) {
    return field.SerializeAsString();
  };
  return std::ranges::any_of(views, [&](const v1::SourceView& view) {
    const auto now =
        std::ranges::find(present, view.source(), &v1::SourceView::source);
    return now != present.end() &&
           !std::ranges::equal(view.fields(), now->fields(), {}, bytes, bytes);
  });
}

// Whether one of the request's DataSources has been removed or changed since,
// so that a new request may lack the records that the target refuses.
bool IsOvertaken(const v1::Request& request,
                 const v1::SettleResponse& settled) {
  return std::ranges::any_of(request.sources(), [&](const auto& view) {
    return std::ranges::count(settled.sources(), view.source(),
                              &v1::SourceView::source) == 0 ||
           (!request.changes() && request.has_start() &&
            std::ranges::count(settled.status().changed_sources(),
                               view.source()) != 0);
  });
}

}  // namespace

Loader::Loader(const Client& client, std::string subscription, Target& target,
               LoadOptions options)
    : consumer_(client, std::move(subscription)),
      target_(target),
      options_(std::move(options)) {}

absl::Status Loader::Load() {
  return Retry(false, [&] { return LoadOrReload(false); });
}

absl::Status Loader::Follow() {
  const absl::Status status = Retry(true, [&] { return LoadOrReload(true); });
  return options_.stop.stop_requested() ? absl::OkStatus() : status;
}

absl::Status Loader::Reload() {
  // Whatever would refuse the init must do so before the reset.
  DQ_ASSIGN(const auto described, consumer_.Describe());
  DQ_TRY(Prepare(described.sources(), true));
  DQ_TRY(consumer_.Reset());
  return Load();
}

absl::StatusOr<Position> Loader::Compare(const Inspector& inspect,
                                         const Consumer::Visitor& visit) {
  std::optional<v1::Request> full;
  DQ_TRY(Retry(false, [&]() -> absl::Status {
    full.reset();
    DQ_TRY(LoadOrReload(false));
    return FailOnError(full,
                       StartOverIfChanged(LoadUpToFullRequest(inspect, full)));
  }));
  DQ_TRY(FailOnError(full, consumer_.Read(*full, visit)));
  DQ_TRY(consumer_.Acknowledge(*full).status());
  return Position{full->end().position()};
}

absl::Status Loader::StartOverIfChanged(const absl::Status& status) const {
  return ReasonOf(status) == Reason::kSubscriptionChanged &&
                 target_.FollowsChanges()
             ? LostRace()
             : status;
}

absl::Status Loader::FailOnError(const std::optional<v1::Request>& full,
                                 const absl::Status& error) const {
  if (full && !error.ok() && !IsUnreachable(error)) {
    consumer_.Fail(*full, MessageOf(error)).IgnoreError();
  }
  return error;
}

absl::Status Loader::Retry(bool for_ever,
                           const std::function<absl::Status()>& work) {
  absl::Duration pause;
  absl::Time deadline;
  std::optional<uint64_t> commits_at_last_error;
  std::string last_message;
  while (true) {
    absl::Status status = work();
    // An address that has never answered is more likely wrong than down.
    const bool waits_for_server = for_ever && has_settled_;
    const bool waits_for_refill = for_ever && checkpoint_.has_value() &&
                                  ReasonOf(status) == Reason::kAwaitsSetup;
    const bool transient = target_.IsTransient(status) || waits_for_refill ||
                           (waits_for_server && IsRetryable(status));
    if (options_.stop.stop_requested() || !(transient || IsLostRace(status))) {
      return status;
    }
    if (std::exchange(commits_at_last_error, commits_) != commits_) {
      pause = kFirstLoadPause;
      deadline = absl::Now() + options_.retry_for;
      last_message.clear();
    }
    if (!for_ever && absl::Now() >= deadline) {
      return status;
    }
    if (target_.IsTransient(status)) {
      NoteOutcome(status);
    }
    if (transient && last_message != MessageOf(status)) {
      last_message = MessageOf(status);
      Notice(last_message + "; trying again");
    }
    Pause(WithJitter(pause), options_.stop);
    pause = std::min(2 * pause, kLongestLoadPause);
  }
}

absl::Status Loader::Prepare(const SourceViews& views, bool for_init) {
  DQ_TRY(CheckPairings(views, target_));
  return for_init || !checkpoint_
             ? target_.Prepare(views, std::nullopt)
             : target_.Prepare(views, RequestId{checkpoint_->init()});
}

absl::StatusOr<v1::SettleResponse> Loader::Settle() {
  DQ_ASSIGN(v1::SettleResponse settled,
            consumer_.Settle(
                checkpoint_,
                {.replace_unknown_history = options_.replace_unknown_history}));
  if (settled.acknowledged_request() != 0) {
    Notice(fmt::format("the target already has request {}; acknowledged it",
                       settled.acknowledged_request()));
  }
  if (settled.has_rewound_from()) {
    Notice(fmt::format("the target is behind; rewound from position {} to {}",
                       settled.rewound_from(), settled.status().pointer()));
  }
  has_settled_ = true;
  const auto& set_aside = settled.status().set_aside_rows();
  set_aside_ = {set_aside.begin(), set_aside.end()};
  return settled;
}

absl::Status Loader::LoadOrReload(bool follow) {
  met_change_ = false;
  absl::Status status = LoadRequests(follow);
  // Two followers that want different shapes must not reload in turn for ever.
  if (!IsReloadDue(status) || commits_at_reload_ == commits_ ||
      (commits_ != 0 && !met_change_)) {
    return status;
  }
  const std::vector<std::string> named = SourcesToReload(status);
  const std::set<std::string> sources(named.begin(), named.end());
  const absl::Status asked = consumer_.Reload({sources.begin(), sources.end()});
  if (!asked.ok() && !IsRetryable(asked)) {
    Notice(fmt::format(
        "{} must be loaded anew, because the rules or their fields have "
        "changed. If that cannot be done, give the earlier rules",
        fmt::join(sources, ", ")));
  }
  DQ_TRY(asked);
  commits_at_reload_ = commits_;
  Notice(
      fmt::format("loading {} anew, because the rules or their fields have "
                  "changed",
                  fmt::join(sources, ", ")));
  return LoadRequests(follow);
}

v1::Netting Loader::NettingFor(const SourceViews& views) const {
  if (options_.net) {
    return v1::NETTING_ALWAYS;
  }
  const auto keeps_only_rows = [this](const v1::SourceView& view) {
    const TargetKind kind =
        target_.KindOf(view.source()).value_or(TargetKind::kPsa);
    return HasKey(kind) && !KeepsPast(kind);
  };
  return std::ranges::all_of(views, keeps_only_rows) &&
                 !target_.ReadOptionsFor(views).stamps
             ? v1::NETTING_LONG_BACKLOGS
             : v1::NETTING_UNSPECIFIED;
}

absl::Status Loader::ReportSetAside() {
  DQ_ASSIGN(auto rows, target_.CountSetAside());
  if (rows != set_aside_) {
    DQ_TRY(consumer_.ReportSetAside(rows));
    set_aside_ = std::move(rows);
  }
  return absl::OkStatus();
}

absl::Status Loader::LoadRequests(bool follow) {
  DQ_ASSIGN(const auto described, consumer_.Describe());
  DQ_TRY(CheckPairings(described.sources(), target_));
  v1::SettleResponse settled;
  {
    TargetLock lock(target_);
    DQ_ASSIGN(checkpoint_, lock.Begin());
    DQ_ASSIGN(settled, Settle());
  }
  bool init_is_due = !settled.status().initialized();
  // The target must not get ahead of a request that has other views, nor show
  // a new field before the snapshot that brings its values.
  if (settled.status().awaited_sources().empty() &&
      (init_is_due || (settled.status().changed_sources().empty() &&
                       !settled.status().has_open_request()))) {
    DQ_TRY(Prepare(settled.sources(), init_is_due));
    DQ_TRY(init_is_due ? absl::OkStatus() : ReportSetAside());
  }
  // With records to load, only their commit shows that the target works.
  if (!init_is_due && settled.status().changed_sources().empty() &&
      (settled.status().pending().luws() == 0 ||
       !settled.status().awaits_collection_of().empty())) {
    NoteOutcome(absl::OkStatus());
  }

  OpenOptions open{.max_luws = options_.max_luws,
                   .max_records = options_.max_records,
                   .stop = options_.stop};
  open.accepts_changes = target_.FollowsChanges();
  open.netting = NettingFor(settled.sources());
  const bool is_bounded = open.max_luws != 0 || open.max_records != 0;
  uint64_t backlog = settled.status().pending().records();
  if (options_.init_without_data && init_is_due &&
      !settled.status().has_open_request()) {
    open.mode = v1::REQUEST_MODE_INIT_NO_DATA;
  }
  open.wait = follow ? absl::InfiniteDuration() : absl::ZeroDuration();
  // Those of the request before, which the server need not send again.
  SourceViews known_views;
  while (true) {
    open.checkpoint = init_is_due ? std::nullopt : checkpoint_;
    auto opened = consumer_.Open(open);
    if (ReasonOf(opened.status()) == Reason::kCheckpointConflict) {
      return LostRace();  // Settle will say which conflict.
    }
    DQ_TRY(opened.status());
    std::optional<v1::Request>& request = *opened;
    if (request && request->sources().empty()) {
      request->mutable_sources()->Swap(&known_views);
    }
    if (init_is_due != (request && !request->has_start())) {
      return LostRace();
    }
    if (request && request->net() &&
        NettingFor(request->sources()) == v1::NETTING_UNSPECIFIED) {
      return Cancel(*request,
                    fmt::format("request {} has only net changes, and the "
                                "target keeps every change; cancelled it",
                                request->id()));
    }
    if (request && request->attempt() > 1 && request->has_start() &&
        !request->changes()) {
      // It may have failed for a sum that needs the digits added since.
      const absl::Status widened =
          Prepare(Widened(request->sources(), settled.sources()), false);
      DQ_TRY(CancelIfOutdated(*request, settled, widened));
    }
    if (request) {
      DQ_TRY(CancelIfOutdated(*request, settled, LoadRequest(*request)));
    }
    // A repeated request may be old, so newer records may wait behind it.
    bool is_behind = request && request->attempt() > 1;
    if (request && is_bounded && request->has_start() && !request->changes()) {
      backlog -= std::min(backlog, request->totals().records());
      is_behind = is_behind || backlog > 0;
    }
    if (!follow && !is_behind) {
      return absl::OkStatus();
    }
    if (request) {
      open.known_request = RequestId{request->id()};
      known_views.Swap(request->mutable_sources());
    }
    init_is_due = false;
    open.mode = v1::REQUEST_MODE_UNSPECIFIED;
  }
}

absl::Status Loader::CancelIfOutdated(const v1::Request& request,
                                      const v1::SettleResponse& settled,
                                      const absl::Status& outcome) {
  const bool is_refused = ReasonOf(outcome) == Reason::kUnsupported ||
                          ReasonOf(outcome) == Reason::kInvalidDefinition ||
                          ReasonOf(outcome) == Reason::kIncompatibleChange;
  // The reload that brings a lost table back waits behind this request.
  const bool hinders_reload = std::ranges::any_of(
      SourcesToReload(outcome), [&](const std::string& source) {
        return std::ranges::count(settled.status().changed_sources(), source) >
               0;
      });
  const bool would_fail_again =
      !outcome.ok() && !IsLostRace(outcome) && !IsRetryable(outcome) &&
      !absl::IsCancelled(outcome) && !target_.IsTransient(outcome);
  // Nothing tells whether its rows or views have been mended since.
  if (request.changes() && request.attempt() > 1 && would_fail_again &&
      !hinders_reload && !std::exchange(has_renewed_change_, true)) {
    return Cancel(request,
                  fmt::format("change request {} has failed again; cancelled "
                              "it to try a new one",
                              request.id()));
  }
  const bool has_other_sources =
      hinders_reload || (would_fail_again && IsOvertaken(request, settled));
  if (request.attempt() <= 1 ||
      request.mode() == v1::REQUEST_MODE_INIT_NO_DATA ||
      !(has_other_sources ||
        (is_refused && HasOtherFields(request.sources(), settled.sources())))) {
    return outcome;
  }
  return Cancel(
      request,
      fmt::format("the target refused request {}, and its {} have "
                  "changed since; cancelled it",
                  request.id(), has_other_sources ? "DataSources" : "fields"));
}

absl::Status Loader::Cancel(const v1::Request& request,
                            std::string_view notice) {
  TargetLock lock(target_);
  DQ_ASSIGN(const Checkpoint found, lock.Begin());
  DQ_ASSIGN(const auto described, consumer_.Describe());
  // Otherwise another loader has got further meanwhile.
  if (SameCheckpoint(found, checkpoint_) &&
      described.status().open_request().id() == request.id()) {
    DQ_TRY(request.has_start() ? consumer_.Rewind(request.start()).status()
                               : consumer_.Reset());
    Notice(notice);
  }
  return LostRace();
}

absl::Status Loader::LoadRequest(const v1::Request& request) {
  met_change_ = request.changes();
  const auto transact = [&]() -> absl::StatusOr<uint64_t> {
    DQ_TRY(request.changes()
               ? CheckPairings(request.sources(), target_)
               : Prepare(request.sources(), !request.has_start()));
    TargetLock lock(target_);
    DQ_ASSIGN(const Checkpoint found, lock.Begin());
    if (!SameCheckpoint(found,
                        request.has_start() ? request.start() : checkpoint_)) {
      return LostRace();
    }
    DQ_ASSIGN(const uint64_t records, Write(request));
    DQ_TRY(lock.Commit());
    return records;
  };
  return ReportOutcome(request, transact());
}

absl::StatusOr<uint64_t> Loader::Write(const v1::Request& request) {
  DQ_TRY(target_.Start(request));
  uint64_t count = 0;
  // The read fails if whoever had the target's lock before us has cancelled the
  // request. So a loader must not take its records from the answer to Open.
  DQ_TRY(consumer_.Read(
      request,
      [&](const v1::SourceView& view, const RecordBatch& records) {
        if (options_.stop.stop_requested()) {
          return absl::CancelledError("the loader was stopped");
        }
        DQ_TRY(target_.TakeRecords(view, records));
        count += records.size();
        if (options_.on_progress) {
          options_.on_progress(request, count);
        }
        return absl::OkStatus();
      },
      target_.ReadOptionsFor(request.sources())));
  return count;
}

absl::Status Loader::ReportOutcome(const v1::Request& request,
                                   const absl::StatusOr<uint64_t>& committed) {
  const absl::Status& status = committed.status();
  if (!status.ok()) {
    if (!IsLostRace(status) && !IsUnreachable(status) &&
        !absl::IsCancelled(status)) {
      consumer_.Fail(request, MessageOf(status)).IgnoreError();
    }
    return status;
  }
  checkpoint_ = request.end();
  ++commits_;
  NoteOutcome(absl::OkStatus());
  if (options_.on_commit) {
    options_.on_commit(request, *committed);
  }
  for (const std::string& source : request.removed_sources()) {
    Notice(
        fmt::format("{} has left the subscription; its rows stay in the "
                    "target, and are no longer kept up to date",
                    source));
  }
  DQ_TRY(ReportSetAside());
  return consumer_.Acknowledge(request).status();
}

absl::Status Loader::LoadUpToFullRequest(const Inspector& inspect,
                                         std::optional<v1::Request>& full) {
  DQ_ASSIGN(const auto before, consumer_.Describe());
  if (!before.status().changed_sources().empty()) {
    return LostRace();
  }
  DQ_TRY(Prepare(before.sources(), false));
  TargetLock lock(target_);
  const Checkpoint prepared_at = checkpoint_;
  DQ_ASSIGN(checkpoint_, lock.Begin());
  if (prepared_at && checkpoint_ &&
      prepared_at->init() != checkpoint_->init()) {
    return LostRace();
  }
  DQ_TRY(Settle().status());
  // Only the answer tells which request a stop must end.
  DQ_ASSIGN(full, consumer_.Open({.mode = v1::REQUEST_MODE_FULL}));
  const OpenOptions open{.mode = v1::REQUEST_MODE_DELTA,
                         .through = Position{full->end().position()},
                         .checkpoint = checkpoint_,
                         .stop = options_.stop};
  auto opened = consumer_.Open(open);
  while (ReasonOf(opened.status()) == Reason::kRequestOpen && checkpoint_) {
    // Another loader has opened a request and waits for our lock. That request
    // may end after our position, so cancel it by rewinding.
    DQ_TRY(consumer_.Rewind(*checkpoint_).status());
    opened = consumer_.Open(open);
  }
  DQ_TRY(opened.status());
  const auto as_prepared = [&](const v1::Request& request) {
    const auto bytes = [](const auto& view) {
      return view.SerializeAsString();
    };
    return std::ranges::equal(request.sources(), before.sources(), {}, bytes,
                              bytes);
  };
  if (!as_prepared(*full) || (*opened && !as_prepared(**opened))) {
    return LostRace();
  }
  if (!*opened) {
    return inspect(*full);
  }
  const v1::Request delta = AtAnyAttempt(**opened);
  if (delta.net()) {
    return LostRace();  // Another loader has opened it.
  }
  // The lock does not stop a consumer without a target from acknowledging.
  if (!SameCheckpoint(checkpoint_, delta.start())) {
    return LostRace();
  }
  const auto transact = [&]() -> absl::StatusOr<uint64_t> {
    DQ_ASSIGN(const uint64_t records, Write(delta));
    DQ_TRY(inspect(*full));
    DQ_TRY(lock.Commit());
    return records;
  };
  return ReportOutcome(delta, transact());
}

void Loader::NoteOutcome(const absl::Status& outcome) const {
  if (options_.on_outcome) {
    options_.on_outcome(outcome);
  }
}

void Loader::Notice(std::string_view sentence) const {
  if (options_.on_notice) {
    options_.on_notice(sentence);
  }
}

}  // namespace deltaq
