#include "server/grpc/grpc_peers.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <chrono>
#include <map>
#include <utility>

#include "base/check.h"
#include "base/mutex.h"
#include "base/wire_error.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/grpc/grpc_call.h"

namespace deltaq::server {
namespace {

using PeerCodec = grpc::SerializationTraits<google::protobuf::Message>;

std::string PathOf(std::string_view method) {
  for (const auto* service : ServiceDescriptors()) {
    if (service->FindMethodByName(std::string(method)) != nullptr) {
      return fmt::format("/{}/{}", service->full_name(), method);
    }
  }
  DQ_CHECK(false, "a peer is called with one of our methods");
  return {};
}

class PeerCall final : public CallStream {
 public:
  PeerCall(std::string address, const std::shared_ptr<grpc::Channel>& channel,
           std::string_view method, const Origin& origin)
      : address_(std::move(address)), origin_(origin) {
    if (!origin.authorization.empty()) {
      context_.AddMetadata("authorization", origin.authorization);
    }
    stream_ = grpc::GenericStub(channel).PrepareCall(&context_, PathOf(method),
                                                     &queue_);
    stream_->StartCall(this);
    is_started_ = Await();
  }

  ~PeerCall() override {
    if (!outcome_) {
      context_.TryCancel();
      Finish().IgnoreError();
    }
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  bool Write(const Message& message) override {
    if (!is_started_ || outcome_) {
      return false;
    }
    grpc::ByteBuffer bytes;
    bool owned = false;
    PeerCodec::Serialize(message, &bytes, &owned);
    stream_->Write(bytes, this);
    return Await();
  }

  absl::StatusOr<bool> Read(Message& response) override {
    if (is_started_ && !outcome_) {
      grpc::ByteBuffer bytes;
      stream_->Read(&bytes, this);
      if (Await()) {
        return PeerCodec::Deserialize(&bytes, &response).ok()
                   ? absl::StatusOr<bool>(true)
                   : Unreachable("its answer cannot be read");
      }
    }
    const absl::Status outcome = outcome_ ? *outcome_ : Finish();
    return outcome.ok() ? absl::StatusOr<bool>(false) : outcome;
  }

 private:
  // Waits for the one pending operation, and returns whether it succeeded.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(
               &tag, &ok,
               std::chrono::system_clock::now() + std::chrono::seconds(1)) ==
           grpc::CompletionQueue::TIMEOUT) {
      if (origin_.has_left()) {
        context_.TryCancel();
      }
    }
    return ok;
  }

  absl::Status Finish() {
    grpc::Status status;
    stream_->Finish(&status, this);
    Await();
    return *(outcome_ = status.ok() ? absl::OkStatus() : ErrorOf(status));
  }

  absl::Status ErrorOf(const grpc::Status& status) const {
    const auto& trailers = context_.GetServerTrailingMetadata();
    const auto found = trailers.find("deltaq-error-bin");
    if (v1::Error error;
        found != trailers.end() &&
        error.ParseFromArray(found->second.data(),
                             static_cast<int>(found->second.size()))) {
      return FromWire(error);
    }
    return Unreachable(status.error_message());
  }

  absl::Status Unreachable(std::string_view cause) const {
    return Error(Reason::kUnavailable,
                 fmt::format("cannot pass the call on to the server {}: {}. "
                             "Try again; if it lasts, check that server's "
                             "--advertise and this one's tls.peer_ca",
                             address_, cause));
  }

  const std::string address_;
  const Origin& origin_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  bool is_started_ = false;
  std::optional<absl::Status> outcome_;
};

class GrpcPeers final : public Peers {
 public:
  explicit GrpcPeers(std::shared_ptr<grpc::ChannelCredentials> credentials)
      : credentials_(std::move(credentials)) {}

  std::unique_ptr<CallStream> Start(const std::string& address,
                                    std::string_view method,
                                    const CallStream::Origin& origin) override {
    return std::make_unique<PeerCall>(address, ChannelTo(address), method,
                                      origin);
  }

 private:
  // A channel that has failed would wait out its back-off, so it is replaced.
  std::shared_ptr<grpc::Channel> ChannelTo(const std::string& address) {
    const MutexLock lock(mutex_);
    std::shared_ptr<grpc::Channel>& channel = channels_[address];
    if (!channel || channel->GetState(/*try_to_connect=*/false) ==
                        GRPC_CHANNEL_TRANSIENT_FAILURE) {
      grpc::ChannelArguments arguments;
      arguments.SetMaxReceiveMessageSize(-1);
      arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
      arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
      arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
      // Despite its name, this is the time allowed for a handshake.
      arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 3'000);
      // Pings find a server that has frozen. Their answers are read only every
      // five seconds while no call waits.
      arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 5'000);
      arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
      arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
      channel = grpc::CreateCustomChannel("dns:///" + address, credentials_,
                                          arguments);
    }
    return channel;
  }

  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  Mutex mutex_;
  std::map<std::string, std::shared_ptr<grpc::Channel>> channels_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Peers> NewGrpcPeers(const std::optional<TlsSettings>& tls) {
  if (!tls) {
    return std::make_unique<GrpcPeers>(grpc::InsecureChannelCredentials());
  }
  return std::make_unique<GrpcPeers>(grpc::SslCredentials(
      {.pem_root_certs = tls->peer_authorities.empty() ? tls->client_authorities
                                                       : tls->peer_authorities,
       .pem_private_key = tls->private_key,
       .pem_cert_chain = tls->certificate_chain}));
}

}  // namespace deltaq::server
