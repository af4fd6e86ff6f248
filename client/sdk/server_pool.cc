#include "client/sdk/server_pool.h"

#include <algorithm>
#include <chrono>

#include "base/wire_error.h"
#include "client/sdk/retry.h"

namespace deltaq {
namespace {

constexpr int kConnectTimeoutMs = 3'000;
constexpr int kPingEveryMs = 2'000;
// Where another server can take over, a silent one is left sooner.
constexpr int kClusterPingTimeoutMs = 3'000;
constexpr int kLonePingTimeoutMs = 20'000;

bool IsLoopback(std::string_view address) {
  return address.starts_with("127.") || address.starts_with("localhost:") ||
         address.starts_with("[::1]:");
}

grpc::ChannelArguments ArgumentsFor(std::string_view address, bool cluster) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Otherwise a new channel would inherit the back-off of the old one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, this is the time allowed for a handshake.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingEveryMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS,
                   cluster ? kClusterPingTimeoutMs : kLonePingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (IsLoopback(address)) {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  }
  return arguments;
}

// gRPC reads its sockets only while a thread waits in it, and otherwise every
// five seconds. A caller who is busy between two messages of a stream would
// thus miss the answer to a ping, and lose a healthy connection.
void PollForPingAnswers(const std::stop_token& stop) {
  grpc::CompletionQueue queue;
  void* tag = nullptr;
  bool ok = false;
  while (Pause(absl::Milliseconds(500), stop)) {
    queue.AsyncNext(
        &tag, &ok,
        std::chrono::system_clock::now() + std::chrono::milliseconds(10));
  }
}

}  // namespace

ServerPool::ServerPool(ClientOptions options,
                       std::shared_ptr<grpc::ChannelCredentials> credentials)
    : options_(std::move(options)),
      credentials_(std::move(credentials)),
      addresses_(options_.servers) {}

std::shared_ptr<Endpoint> ServerPool::Current() {
  const MutexLock lock(mutex_);
  if (!current_) {
    const std::string& address = addresses_[index_];
    const bool cluster = addresses_.size() > 1;
    current_ = std::make_shared<Endpoint>(
        address, grpc::CreateCustomChannel("dns:///" + address, credentials_,
                                           ArgumentsFor(address, cluster)));
    if (cluster && !ping_poller_.joinable()) {
      ping_poller_ = std::jthread(PollForPingAnswers);
    }
  }
  return current_;
}

void ServerPool::MoveOnFrom(const Endpoint& endpoint,
                            const absl::Status& error) {
  const std::string owner = OwnerOf(error);
  const MutexLock lock(mutex_);
  if (current_.get() != &endpoint) {
    return;
  }
  current_.reset();
  if (owner.empty()) {
    index_ = (index_ + 1) % addresses_.size();
    return;
  }
  index_ = std::ranges::find(addresses_, owner) - addresses_.begin();
  if (index_ == addresses_.size()) {
    addresses_.push_back(owner);
  }
}

std::vector<std::string> ServerPool::Addresses() const {
  const MutexLock lock(mutex_);
  return addresses_;
}

void ServerPool::Authorize(grpc::ClientContext& context) const {
  if (!options_.token.empty()) {
    context.AddMetadata("authorization", "Bearer " + options_.token);
  }
}

absl::Status ServerPool::StatusOf(const grpc::Status& status,
                                  const grpc::ClientContext& context) {
  if (status.ok()) {
    set_reached();
    return absl::OkStatus();
  }
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto found = trailers.find("deltaq-error-bin");
      found != trailers.end()) {
    if (v1::Error error; error.ParseFromArray(
            found->second.data(), static_cast<int>(found->second.size()))) {
      set_reached();
      return FromWire(error);
    }
  }
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) {
    return TimeoutError(options_.timeout);
  }
  // These two are how gRPC reports a server that stops or dies within a call.
  if (status.error_code() == grpc::CANCELLED ||
      status.error_message() == "Stream removed") {
    return absl::UnavailableError("the server closed the connection");
  }
  // gRPC refuses such a message before the server can name its setting.
  if (status.error_code() == grpc::RESOURCE_EXHAUSTED &&
      status.error_message().starts_with("Received message larger than max")) {
    return absl::ResourceExhaustedError(
        status.error_message() +
        "; see the server's max_record_bytes and max_message_bytes");
  }
  return {static_cast<absl::StatusCode>(status.error_code()),
          status.error_message()};
}

}  // namespace deltaq
