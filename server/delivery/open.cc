// Opens a request. That is decided twice: first outside the commit, where a
// delta's range may be read from the queue and "nothing new" costs no commit,
// and again within it. A call that waits for records is decided within the
// commit that brings them.

#include <algorithm>

#include "fmt/format.h"
#include "model/wire/wire.h"
#include "server/commit/view_changes.h"
#include "server/delivery/abandoned.h"
#include "server/delivery/attached_packages.h"
#include "server/delivery/calls.h"
#include "server/delivery/checkpoints.h"
#include "server/delivery/net_copy.h"
#include "server/delivery/open_rules.h"
#include "server/delivery/reports.h"
#include "server/delivery/request_plan.h"
#include "server/delivery/state_copy.h"
#include "server/delivery/transitions.h"

namespace deltaq::server {
namespace {

absl::Status CheckNotHeld(const Source& source) {
  if (!source.queue.rereading()) {
    return absl::OkStatus();
  }
  return Error(Reason::kAwaitsSetup,
               fmt::format("{} is being read again from its source; the load "
                           "will go on once its extractor or pipeline has "
                           "stored a whole snapshot",
                           source.definition->name()));
}

bool IsWithinLimits(const stored::Totals& totals, const v1::OpenRequest& call) {
  return (call.max_luws() == 0 || totals.luws() <= call.max_luws()) &&
         (call.max_records() == 0 || totals.records() <= call.max_records());
}

class RequestOpener : public std::enable_shared_from_this<RequestOpener> {
 public:
  RequestOpener(std::shared_ptr<System> system, v1::OpenRequest call)
      : system_(std::move(system)), call_(std::move(call)), staging_(system_) {}

  void Start(Reply<v1::OpenResponse> reply) {
    reply_ = std::move(reply);
    if (absl::Status status = Plan(); !status.ok()) {
      Refuse(std::move(status));
      return;
    }
    if (finds_nothing_new()) {
      reply_(v1::OpenResponse());
      return;
    }
    Operation operation = OpeningOperation();
    if (at_head()) {
      // It needs the catalog of one position, with every row of it applied.
      operation.sources = subscriber_.SourceNames();
      operation.alone = true;
    }
    system_->group_commit().Submit(std::move(operation));
  }

  // Returns the operation that opens a delta up to the transaction's head, if
  // the call is due one and its caller accepts.
  std::optional<Operation> Join(const Transaction& transaction,
                                const WaitingOpen& waiting) {
    if (!PlanWithin(transaction)) {
      return std::nullopt;
    }
    reply_ = waiting.accept_offer();
    return reply_ ? std::optional(OpeningOperation()) : std::nullopt;
  }

 private:
  Operation OpeningOperation() {
    const auto self = shared_from_this();
    return {
        .apply =
            [self](Transaction& transaction) {
              return self->Apply(transaction);
            },
        .done = [self](const absl::Status& status) { self->Answer(status); }};
  }

  bool at_head() const {
    return changes_ || (mode_ != stored::Request::MODE_UNSPECIFIED &&
                        mode_ != stored::Request::DELTA);
  }
  bool finds_nothing_new() const {
    return mode_ == stored::Request::DELTA && !changes_ && !request_;
  }

  absl::StatusOr<Opening> Decide(const stored::Pointer& pointer,
                                 Position head) {
    OpenConditions conditions{.being_read = system_->readers().IsBeingRead(
                                  RequestId{pointer.open().id()})};
    if (call_.has_checkpoint()) {
      conditions.standing = StandingOf(call_.checkpoint(), call_.subscription(),
                                       pointer, system_->epochs(), head);
    }
    return DecideOpening(call_, pointer, conditions);
  }

  absl::Status CheckCall() const {
    constexpr size_t kMaxCallIdBytes = 128;
    if (call_.call_id().size() > kMaxCallIdBytes) {
      return Error(
          Reason::kLimitExceeded,
          fmt::format("a call id may have at most {} bytes", kMaxCallIdBytes));
    }
    if (!call_.selections().empty() && call_.mode() != v1::REQUEST_MODE_FULL) {
      return Error(Reason::kInvalidArgument,
                   "only a full request takes further selections; the others "
                   "have their subscription's");
    }
    return v1::Netting_IsValid(call_.netting())
               ? absl::OkStatus()
               : Error(Reason::kInvalidArgument, "the netting is unknown");
  }

  absl::Status Plan() {
    DQ_TRY(CheckCall());
    DQ_TRY(system_->ReadCatalog(
        [this](const Catalog& catalog) { return CopySubscriber(catalog); }));
    absl::Status status = PlanRequest();
    // Only the owner knows that there is nothing new, or that a call must fail.
    if (!status.ok() || finds_nothing_new()) {
      DQ_TRY(system_->store().CheckClaim());
    }
    return status;
  }

  absl::Status CopySubscriber(const Catalog& catalog) {
    DQ_ASSIGN(const Subscriber* found,
              catalog.FindSubscriber(call_.subscription()));
    steady_ = IsSteady(*found, [&](const std::string& name) -> const Source& {
      return catalog.sources.at(name);
    });
    DQ_ASSIGN(subscriber_,
              catalog.CopySubscriber(
                  call_.subscription(),
                  steady_ ? CopiedSources::kBusy : CopiedSources::kAll));
    return absl::OkStatus();
  }

  absl::Status PlanRequest() {
    DQ_ASSIGN(const Opening opening,
              Decide(subscriber_.pointer, subscriber_.head));
    mode_ = opening.mode;
    if (opening.kind == Opening::Kind::kNew && !steady_) {
      DQ_TRY(CheckNoneIsHeld([this](const std::string& name) {
        return &subscriber_.sources.at(name);
      }));
    }
    if (mode_ != stored::Request::DELTA) {
      return absl::OkStatus();
    }
    changes_ = !steady_ && !ChangedSources(subscriber_).empty();
    if (changes_) {
      return CheckAcceptsChanges(call_);
    }
    DQ_ASSIGN(request_,
              PlanDelta(system_->store(), subscriber_, call_, steady_));
    if (request_) {
      PlanNetting();
    }
    return absl::OkStatus();
  }

  void PlanNetting() {
    for (stored::Request::Part& part : *request_->mutable_parts()) {
      if (IsNetted(call_.netting(), part, subscriber_.SourceOf(part))) {
        part.mutable_copy()->set_id(Number(staging_.NewId()));
        request_->set_net(true);
      }
    }
  }

  // The store lacks the transaction's LUWs, so this plans only a delta that
  // needs no reading: one that ends at the head. Returns whether it has.
  bool PlanWithin(const Transaction& transaction) {
    const auto source_named = [&](const std::string& name) -> const Source& {
      return *transaction.sources.Find(name);
    };
    const Subscriber* found =
        transaction.subscribers.Find(call_.subscription());
    if (found == nullptr || call_.has_through() || !CheckCall().ok()) {
      return false;
    }
    const auto opening = Decide(found->pointer, transaction.head());
    if (!opening.ok() || opening->mode != stored::Request::DELTA ||
        !IsSteady(*found, source_named)) {
      return false;
    }
    steady_ = true;
    mode_ = stored::Request::DELTA;
    subscriber_ = {*found, {}, transaction.head()};
    for (const SubscribedSource& wanted : found->subscription->sources) {
      const Source& source = source_named(wanted.source);
      if (source.queue.first_waiting() != 0) {
        return false;
      }
      if (source.queue.head() > found->pointer.position()) {
        subscriber_.sources.emplace(wanted.source, source);
      }
    }
    request_ = PlanDelta(system_->store(), subscriber_, {}, steady_)
                   .value_or(std::nullopt);
    const auto is_netted = [this](const stored::Request::Part& part) {
      return IsNetted(call_.netting(), part, subscriber_.SourceOf(part));
    };
    return request_ && IsWithinLimits(request_->totals(), call_) &&
           std::ranges::none_of(request_->parts(), is_netted);
  }

  absl::Status Apply(Transaction& transaction) {
    DQ_ASSIGN(const Subscriber* subscriber,
              transaction.FindSubscriber(call_.subscription()));
    const stored::Pointer& pointer = subscriber->pointer;
    DQ_ASSIGN(const Opening opening, Decide(pointer, transaction.head()));
    if (pointer.id() != subscriber_.pointer.id()) {
      return ChangedMeanwhile();
    }
    if (opening.kind == Opening::Kind::kAnswered) {
      request_ = *opening.request;
      return absl::OkStatus();
    }
    if (opening.kind == Opening::Kind::kRepeat) {
      return Repeat(*opening.request, transaction);
    }
    if (opening.mode != mode_ ||
        subscriber->subscription != subscriber_.subscription ||
        (!at_head() && (pointer.init() != request_->init() ||
                        pointer.position() != request_->start())) ||
        (steady_ && !at_head() && subscriber->views != subscriber_.views)) {
      return ChangedMeanwhile();
    }
    DQ_TRY(CheckNoneIsHeld([&transaction](const std::string& name) {
      return transaction.sources.Find(name);
    }));
    return at_head() ? BeginAtHead(transaction) : Begin(transaction);
  }

  template <typename FindSource>
  absl::Status CheckNoneIsHeld(FindSource find) {
    for (const SubscribedSource& wanted : subscriber_.subscription->sources) {
      hold_ = CheckNotHeld(*find(wanted.source));
      DQ_TRY(hold_);
    }
    return absl::OkStatus();
  }

  // A caller who waits for records also waits for the end of a hold.
  void Refuse(absl::Status status) const {
    if (status != hold_ || FromWire(call_.wait()) <= absl::ZeroDuration()) {
      reply_(std::move(status));
      return;
    }
    v1::OpenResponse response;
    response.set_awaits_snapshot(true);
    reply_(std::move(response));
  }

  absl::Status ChangedMeanwhile() const {
    return Error(
        Reason::kUnavailable,
        fmt::format("another call has just changed subscription {}; try again",
                    call_.subscription()));
  }

  absl::Status Repeat(const stored::Request& request,
                      Transaction& transaction) {
    if (request.number() > subscriber_.pointer.requests()) {
      return ChangedMeanwhile();
    }
    DQ_TRY(CheckRepeatable(request, subscriber_));
    const RequestId id{request.id()};
    return ChangePointer(transaction, call_.subscription(),
                         [&](Transitions& transitions) {
                           request_ = transitions.Repeat(id, call_.call_id());
                           return absl::OkStatus();
                         });
  }

  absl::Status MakeRoomForFull(Transaction& transaction) const {
    const size_t most = transaction.limits().max_full_requests;
    if (std::cmp_less(subscriber_.pointer.fulls_size(), most)) {
      return absl::OkStatus();
    }
    for (const stored::Request& full : subscriber_.pointer.fulls()) {
      const bool has_served =
          subscriber_.pointer.temporary_since() != 0 && full.delivered();
      if (has_served ||
          IsAbandoned(*system_, full, transaction.now(), /*is_needed=*/true)) {
        return ChangePointer(transaction, call_.subscription(),
                             [&](Transitions& transitions) {
                               transitions.Cancel(RequestId{full.id()});
                               return absl::OkStatus();
                             });
      }
    }
    return Error(
        Reason::kLimitExceeded,
        fmt::format("subscription {} has {} open full requests, which is "
                    "the limit; acknowledge or fail one of them",
                    call_.subscription(), most));
  }

  absl::Status BeginAtHead(Transaction& transaction) {
    DQ_ASSIGN(subscriber_,
              transaction.committed().CopySubscriber(call_.subscription()));
    if (mode_ == stored::Request::FULL) {
      DQ_TRY(MakeRoomForFull(transaction));
    }
    if (changes_ && ChangedSources(subscriber_).empty()) {
      return ChangedMeanwhile();
    }
    DQ_ASSIGN(request_, changes_ ? PlanChange(subscriber_, call_)
                                 : PlanAtHead(subscriber_, call_, mode_,
                                              transaction.limits()));
    for (stored::Request::Part& part : *request_->mutable_parts()) {
      Source& source = transaction.sources.Edit(part.subscribed().source());
      CollectWaitingLuws(source.queue);
      if (part.has_copy()) {
        const StagingId id = staging_.NewId();
        part.mutable_copy()->set_id(Number(id));
        source.copies.push_back({id, subscriber_.head});
        preparing_ = true;
      }
    }
    return Begin(transaction);
  }

  absl::Status Begin(Transaction& transaction) {
    // The clock keeps ids from being reused after a restore.
    stored::System& system = transaction.EditSystem();
    system.set_last_request(std::max<int64_t>(
        system.last_request() + 1, absl::ToUnixMicros(transaction.now())));
    request_->set_id(system.last_request());
    request_->set_call_id(call_.call_id());
    request_->set_delivered(FitsInAnswer(*request_, call_));
    preparing_ = preparing_ || request_->net();
    return ChangePointer(transaction, call_.subscription(),
                         [&](Transitions& transitions) {
                           request_ = transitions.Begin(*request_, preparing_);
                           return absl::OkStatus();
                         });
  }

  void Answer(const absl::Status& status) {
    if (!status.ok()) {
      Refuse(status);
    } else if (preparing_) {
      CopyState(system_, std::move(subscriber_), *std::move(request_),
                call_.netting(), std::move(staging_), reply_);
    } else {
      absl::StatusOr<v1::OpenResponse> response =
          ReportOpened(*system_, call_.subscription(), *request_,
                       RequestId{call_.known_request()});
      if (response.ok() && request_->delivered() &&
          FitsInAnswer(*request_, call_)) {
        AttachPackages(*system_, call_.records_in_answer(),
                       *response->mutable_request());
      }
      reply_(std::move(response));
    }
  }

  const std::shared_ptr<System> system_;
  const v1::OpenRequest call_;
  Reply<v1::OpenResponse> reply_;
  Staging staging_;

  SubscriberWithSources subscriber_;
  // See IsSteady. Then `subscriber_` has only its busy DataSources.
  bool steady_ = false;
  // The mode of the new request that the first decision foresaw, if any.
  stored::Request::Mode mode_ = stored::Request::MODE_UNSPECIFIED;
  // That delta is a change request.
  bool changes_ = false;
  std::optional<stored::Request> request_;
  bool preparing_ = false;
  // Why a DataSource holds the subscription, if one does.
  absl::Status hold_;
};

}  // namespace

void Open(System& system, const v1::OpenRequest& request,
          Reply<v1::OpenResponse> reply) {
  std::make_shared<RequestOpener>(system.shared_from_this(), request)
      ->Start(std::move(reply));
}

std::shared_ptr<void> Watch(System& system, WaitingOpen waiting) {
  const std::string subscription = waiting.call.subscription();
  Watcher watcher{.wake = std::move(waiting.wake)};
  if (waiting.accept_offer) {
    watcher.join = [&system, waiting = std::move(waiting)](
                       const Transaction& transaction) {
      return std::make_shared<RequestOpener>(system.shared_from_this(),
                                             waiting.call)
          ->Join(transaction, waiting);
    };
  }
  return system.group_commit().Watch(subscription, std::move(watcher));
}

}  // namespace deltaq::server
