#include "server/rpc/grpc_call.h"

#include <atomic>
#include <chrono>
#include <optional>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "grpc/grpc_security_constants.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "server/rpc/grpc_error.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

using MessageBytes = grpc::SerializationTraits<google::protobuf::MessageLite>;

// Smaller messages are bounded by the number of calls instead, so that
// acknowledgements and status get through while pushes are held back.
constexpr size_t kUnbudgetedBytes = 4096;

absl::Status StoppingError() {
  return Error(Reason::kUnavailable, "the server is stopping; try again");
}

absl::Status OverloadedError(std::string_view key) {
  return Error(Reason::kOverloaded,
               fmt::format("the server is at its limit {}; try again, or have "
                           "the limit raised",
                           key));
}

std::string_view AuthorizationOf(const grpc::CallbackServerContext& context) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) {
    return {};
  }
  return {header->second.data(), header->second.size()};
}

std::string PeerOf(const grpc::CallbackServerContext& context) {
  std::string peer = context.peer();
  if (const auto tls = context.auth_context()) {
    for (const auto& name :
         tls->FindPropertyValues(GRPC_X509_CN_PROPERTY_NAME)) {
      peer.append(" with certificate ").append(name.data(), name.size());
    }
  }
  return peer;
}

}  // namespace

class GrpcCalls::Reactor final : public Call,
                                 public grpc::ServerGenericBidiReactor,
                                 public std::enable_shared_from_this<Reactor> {
 public:
  Reactor(GrpcCalls& calls, grpc::CallbackServerContext& context,
          std::string_view method)
      : calls_(calls),
        context_(context),
        method_(method),
        peer_(PeerOf(context)) {}

  absl::Status Admit(Quota& quota) {
    DQ_TRY(calls_.Enter(shared_from_this()));
    DQ_ASSIGN(caller_, calls_.tokens_.Authenticate(AuthorizationOf(context_)));
    slot_ = quota.calls.TryLease(1);
    return slot_ ? absl::OkStatus() : OverloadedError(quota.key);
  }

  std::string_view method() const override { return method_; }
  const Caller& caller() const override { return *caller_; }

  std::string DescribeCaller() const override {
    return fmt::format(
        "{} from {}", caller_ != nullptr ? caller_->name : "a stranger", peer_);
  }

  void Receive(Lane lane, Message& message,
               std::function<void(bool)> then) override {
    const std::lock_guard lock(mutex_);
    if (!finished_) {
      lease_.reset();
      receiving_ = {lane, &message, std::move(then)};
      StartRead(&incoming_);
    }
  }

  void Send(const Message& message, std::function<void()> then) override {
    grpc::ByteBuffer bytes = Serialize(message);
    const std::lock_guard lock(mutex_);
    if (!finished_) {
      lease_.reset();
      ObservePush();
      sent_ = std::move(then);
      outgoing_.Swap(&bytes);
      StartWrite(&outgoing_);
    }
  }

  void Keep(std::shared_ptr<void> handler) override {
    const std::lock_guard lock(mutex_);
    if (!finished_) {
      handler_ = std::move(handler);
    }
  }

  void Finish(const absl::Status& status) override { End(status, nullptr); }

  void FinishWith(const Message& response) override {
    grpc::ByteBuffer bytes = Serialize(response);
    End(absl::OkStatus(), &bytes);
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Receiving {
    Lane lane = Lane::kInspect;
    Message* message = nullptr;
    std::function<void(bool)> then;
  };

  static grpc::ByteBuffer Serialize(const Message& message) {
    grpc::ByteBuffer bytes;
    bool owned = false;
    MessageBytes::Serialize(message, &bytes, &owned);
    return bytes;
  }

  void End(const absl::Status& status, grpc::ByteBuffer* response) {
    // Both outlast the lock: a handler's destructor may use the call.
    const auto self = shared_from_this();
    std::shared_ptr<void> handler;
    const std::lock_guard lock(mutex_);
    if (finished_.exchange(true)) {
      return;
    }
    handler = std::move(handler_);
    // A cancelled call's message may still be waiting for its lane.
    if (!absl::IsCancelled(status)) {
      lease_.reset();
    }
    ObservePush();
    Record(status);
    if (response != nullptr) {
      outgoing_.Swap(response);
      StartWriteAndFinish(&outgoing_, {}, grpc::Status::OK);
    } else {
      grpc::ServerGenericBidiReactor::Finish(ToGrpcStatus(status, context_));
    }
  }

  void Record(const absl::Status& status) const {
    calls_.counts_.Count(method_, status.code());
    if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)) {
      spdlog::warn("audit: {} by {}: {} {{{:.300}}}", method_, DescribeCaller(),
                   ReasonName(ReasonOf(status)), MessageOf(status));
    } else if (absl::IsDataLoss(status)) {
      spdlog::error("{} failed: {}", method_, MessageOf(status));
    }
  }

  void ObservePush() {
    if (const auto arrival = std::exchange(push_arrival_, std::nullopt)) {
      calls_.counts_.ObservePush(absl::FromChrono(Clock::now() - *arrival));
    }
  }

  absl::Status AdmitIncoming(Lane lane) {
    const std::lock_guard lock(mutex_);
    if (lane == Lane::kPush) {
      push_arrival_ = Clock::now();
    }
    if (incoming_.Length() <= kUnbudgetedBytes) {
      return absl::OkStatus();
    }
    lease_ = calls_.received_bytes_.TryLease(incoming_.Length());
    return lease_ ? absl::OkStatus() : OverloadedError("max_received_bytes");
  }

  absl::Status ParseIncoming(Message& message) {
    if (MessageBytes::Deserialize(&incoming_, &message).ok()) {
      return absl::OkStatus();
    }
    return Error(Reason::kInvalidArgument,
                 fmt::format("the message is not a valid {}; check that all "
                             "its text is UTF-8",
                             message.GetTypeName()));
  }

  void OnReadDone(bool received) override {
    Receiving receiving = std::exchange(receiving_, {});
    if (!received && context_.IsCancelled()) {
      OnCancel();
      return;
    }
    const Lane lane = receiving.lane;
    if (finished_ || (received && !Require(AdmitIncoming(lane)))) {
      return;
    }
    calls_.backend_.threads->Post(lane, [self = shared_from_this(),
                                         next = std::move(receiving),
                                         received] {
      if (!self->finished_ &&
          (!received || self->Require(self->ParseIncoming(*next.message)))) {
        next.then(received);
      }
    });
  }

  void OnWriteDone(bool written) override {
    const auto then = std::exchange(sent_, {});
    if (!written) {
      OnCancel();
    } else if (!finished_) {
      then();
    }
  }

  void OnCancel() override { Finish(absl::CancelledError()); }
  void OnDone() override { calls_.Leave(shared_from_this()); }

  GrpcCalls& calls_;
  // Gone soon after the call has finished.
  grpc::CallbackServerContext& context_;
  const std::string_view method_;
  const std::string peer_;
  const Caller* caller_ = nullptr;
  ByteBudget::Lease slot_;

  // These belong to the one read and the one write that may be under way.
  Receiving receiving_;
  grpc::ByteBuffer incoming_;
  std::function<void()> sent_;
  grpc::ByteBuffer outgoing_;

  // Held while an operation starts, so that none follows the finish.
  std::mutex mutex_;
  std::atomic<bool> finished_ = false;
  ByteBudget::Lease lease_;
  std::optional<Clock::time_point> push_arrival_;
  std::shared_ptr<void> handler_;
};

GrpcCalls::GrpcCalls(const Backend& backend, const Tokens& tokens,
                     CallCounts& counts, const RpcLimits& limits)
    : backend_(backend),
      tokens_(tokens),
      counts_(counts),
      quotas_{{{"max_calls", ByteBudget(limits.max_calls)},
               {"max_streams", ByteBudget(limits.max_streams)},
               {"max_reads", ByteBudget(limits.max_reads)}}},
      received_bytes_(limits.max_received_bytes) {}

grpc::ServerGenericBidiReactor* GrpcCalls::Start(
    grpc::CallbackServerContext& context, std::string_view method,
    const Route& route) {
  const auto call = std::make_shared<Reactor>(*this, context, method);
  if (call->Require(call->Admit(quotas_[static_cast<size_t>(route.quota)]))) {
    route.serve(backend_, call);
  }
  return call.get();
}

void GrpcCalls::Stop(absl::Duration patience) {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const auto calls = open_;
  lock.unlock();
  for (const auto& call : calls) {
    call->Finish(StoppingError());
  }
  lock.lock();
  emptied_.wait_for(lock, absl::ToChronoMilliseconds(patience),
                    [this] { return open_.empty(); });
}

absl::Status GrpcCalls::Enter(const std::shared_ptr<Reactor>& call) {
  const std::lock_guard lock(mutex_);
  open_.insert(call);
  return stopping_ ? StoppingError() : absl::OkStatus();
}

void GrpcCalls::Leave(const std::shared_ptr<Reactor>& call) {
  const std::lock_guard lock(mutex_);
  open_.erase(call);
  if (open_.empty()) {
    emptied_.notify_all();
  }
}

}  // namespace deltaq::server
