#include "server/service/call.h"

#include <utility>

#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/service/service.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {

void Call::Receive(Pool pool, Message& message,
                   std::function<void(bool)> then) {
  const MutexLock lock(mutex_);
  if (!finished_) {
    DQ_CHECK(!pending_receive_.then, "a call receives one message at a time");
    waiting_since_ = Clock::now();
    pending_receive_ = {kind_ == Kind::kMonitor ? Pool::kMonitor : pool,
                        &message, std::move(then)};
    StartReading();
  }
}

void Call::Send(const Message& message, std::function<void()> then) {
  const MutexLock lock(mutex_);
  if (!finished_) {
    DQ_CHECK(!after_send_, "a call sends one message at a time");
    waiting_since_ = Clock::now();
    RecordPushDuration();
    after_send_ = std::move(then);
    StartWriting(message);
  }
}

absl::Status Call::Hold(size_t bytes) {
  const MutexLock lock(mutex_);
  if (std::exchange(held_bytes_, bytes) == bytes) {
    return absl::OkStatus();
  }
  held_quota_.reset();
  auto lease = service_->quotas_.ReserveHeld(quota_, bytes);
  if (!lease.ok()) {
    service_->DropStalledCalls(quota_, bytes);
    return lease.status();
  }
  held_quota_ = *std::move(lease);
  return absl::OkStatus();
}

bool Call::IsMemoryScarce() const {
  return service_->quotas_.IsHeldMemoryScarce(quota_);
}

std::optional<Call::Stall> Call::FindStall() {
  if (finished_ || dropped_ || !held_bytes_ ||
      !(after_send_ || pending_receive_.then)) {
    return std::nullopt;
  }
  return Stall{waiting_since_, held_quota_ ? *held_bytes_ : 0};
}

void Call::Drop(const Stall& stall) {
  {
    const MutexLock lock(mutex_);
    if (const auto now = FindStall(); !now || now->since != stall.since) {
      return;
    }
    dropped_ = true;
    // The error could not pass the package that the client does not take.
    if (after_send_) {
      BreakOff();
    }
  }
  spdlog::warn("dropping a stalled {} by {}, to make room", method_,
               DescribeCaller());
  Finish(
      Error(Reason::kOverloaded,
            "the call had stalled, and the server needed its room; try again"));
}

absl::Status Call::KeepAlive(std::shared_ptr<void> handler,
                             size_t request_bytes) {
  const MutexLock lock(mutex_);
  DQ_ASSIGN(request_quota_, service_->quotas_.ReserveMessage(request_bytes));
  if (!finished_) {
    handler_ = std::move(handler);
  }
  return absl::OkStatus();
}

void Call::Audit(std::string_view request, const absl::Status& outcome) const {
  // This is enough for the names in a request, but not for all the fields of a
  // definition.
  constexpr size_t kMaxAuditedBytes = 1000;
  spdlog::info("audit: {} by {}: {} {{{}}}", method_, DescribeCaller(),
               outcome.ok() ? "OK" : ReasonName(ReasonOf(outcome)),
               request.substr(0, kMaxAuditedBytes));
}

void Call::OnMessage(size_t bytes) {
  PendingReceive receive = TakePendingReceive();
  if (!finished_ && ContinueIfOk(AdmitMessage(receive, bytes))) {
    PostToHandler(std::move(receive), /*received=*/true);
  }
}

void Call::OnEndOfMessages() {
  PendingReceive receive = TakePendingReceive();
  if (!finished_) {
    PostToHandler(std::move(receive), /*received=*/false);
  }
}

void Call::OnReadFailed() {
  // The handler is destroyed with this, after the call has ended.
  const PendingReceive receive = TakePendingReceive();
  OnCancelled();
}

void Call::OnWritten(bool ok) {
  std::function<void()> then;
  {
    const MutexLock lock(mutex_);
    then.swap(after_send_);
  }
  if (!ok) {
    OnCancelled();
  } else if (!finished_) {
    then();
  }
}

void Call::OnClosed() { service_->Remove(shared_from_this()); }

Call::PendingReceive Call::TakePendingReceive() {
  const MutexLock lock(mutex_);
  return std::exchange(pending_receive_, {});
}

absl::Status Call::AdmitMessage(PendingReceive& receive, size_t bytes) {
  if (kind_ == Kind::kMonitor) {
    return absl::OkStatus();
  }
  const MutexLock lock(mutex_);
  if (receive.pool == Pool::kPush) {
    push_arrival_ = Clock::now();
  }
  receive.bytes = bytes;
  DQ_ASSIGN(receive.quota, service_->quotas_.ReserveMessage(bytes));
  return absl::OkStatus();
}

void Call::PostToHandler(PendingReceive receive, bool received) {
  const auto next = std::make_shared<PendingReceive>(std::move(receive));
  service_->backend_.threads->Post(
      next->pool, [self = shared_from_this(), next, received] {
        if (self->finished_ || self->dropped_) {
          return;
        }
        if (received) {
          self->ContinueIfOk(self->ParseAndHandle(*next));
        } else {
          next->then(false);
        }
      });
}

absl::Status Call::ParseAndHandle(PendingReceive& receive) {
  DQ_ASSIGN(const size_t added_bytes, MeasureMessage(*receive.message));
  // A heavy message may need all that one lease can have.
  ByteBudget::Lease lease = std::move(receive.quota);
  if (kind_ == Kind::kClient && added_bytes > Quotas::kSmallParsedBytes) {
    lease.reset();
    DQ_ASSIGN(lease,
              service_->quotas_.ReserveMessage(receive.bytes + added_bytes));
  }
  DQ_TRY(ParseMessage(*receive.message));
  receive.then(true);
  return absl::OkStatus();
}

void Call::End(const absl::Status& status, const Message* response) {
  // Both outlive the lock, because a handler's destructor may use the call.
  const CallPtr self = shared_from_this();
  std::shared_ptr<void> handler;
  const MutexLock lock(mutex_);
  if (finished_.exchange(true)) {
    return;
  }
  handler = std::move(handler_);
  RecordPushDuration();
  RecordOutcome(status);
  StartFinishing(status, response);
}

void Call::RecordPushDuration() {
  if (const auto arrival = std::exchange(push_arrival_, std::nullopt)) {
    service_->counts_.AddPush(absl::FromChrono(Clock::now() - *arrival));
  }
}

void Call::RecordOutcome(const absl::Status& status) const {
  if (kind_ == Kind::kMonitor) {
    return;
  }
  service_->counts_.AddCall(method_, status.code());
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)) {
    AuditRefusal(method_, DescribeCaller(), status);
  } else if (absl::IsDataLoss(status)) {
    spdlog::error("{} failed: {}", method_, MessageOf(status));
  }
}

std::string Call::DescribeCaller() const {
  return fmt::format("{} from {}",
                     caller_ != nullptr ? caller_->name : "a stranger", peer_);
}

void AuditRefusal(std::string_view method, std::string_view caller,
                  const absl::Status& refusal) {
  spdlog::warn("audit: {} by {}: {} {{{:.300}}}", method, caller,
               ReasonName(ReasonOf(refusal)), MessageOf(refusal));
}

}  // namespace deltaq::server
