#include "server/rpc/rpc_server.h"

#include <array>
#include <chrono>
#include <deque>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "grpc/support/log.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/health_check_service_interface.h"
#include "server/rpc/grpc_call.h"
#include "server/rpc/pacemaker.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

// For the last answers to leave at a stop. Only a client that has stopped
// reading takes it all.
constexpr absl::Duration kStopPatience = absl::Seconds(1);
// Reflection, the one service without callbacks, takes a thread for each call.
constexpr int kMaxReflectionThreads = 16;

// Registers every RPC of a service, as generated code would.
class RoutedService : public grpc::Service {
 public:
  RoutedService(const google::protobuf::ServiceDescriptor& service,
                GrpcCalls& calls) {
    using grpc::ByteBuffer;
    using grpc::internal::CallbackBidiHandler;
    using grpc::internal::RpcServiceMethod;
    for (int i = 0; i < service.method_count(); ++i) {
      const std::string_view name = service.method(i)->name();
      paths_.push_back(fmt::format("/{}/{}", service.full_name(), name));
      AddMethod(new RpcServiceMethod(
          paths_.back().c_str(), RpcServiceMethod::BIDI_STREAMING, nullptr));
      MarkMethodRawCallback(
          i, new CallbackBidiHandler<ByteBuffer, ByteBuffer>(
                 [&calls, name, &route = RouteOf(name)](auto* context) {
                   return calls.Start(*context, name, route);
                 }));
    }
  }

 private:
  std::deque<std::string> paths_;
};

std::array<const google::protobuf::ServiceDescriptor*, 3> ServiceDescriptors() {
  return {v1::PushRequest::descriptor()->file()->service(0),
          v1::OpenRequest::descriptor()->file()->service(0),
          v1::PurgeRequest::descriptor()->file()->service(0)};
}

void ForwardLibraryLogs() {
  gpr_set_log_function([](gpr_log_func_args* line) {
    spdlog::log(line->severity == GPR_LOG_SEVERITY_ERROR ? spdlog::level::warn
                                                         : spdlog::level::info,
                "gRPC: {}", line->message);
  });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel, const char*,
                                     int, const std::string& message) {
    spdlog::warn("Protobuf: {}", message);
  });
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(
    const std::optional<TlsSettings>& tls) {
  if (!tls) {
    return grpc::InsecureServerCredentials();
  }
  grpc::SslServerCredentialsOptions options(
      tls->client_authorities.empty()
          ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
          : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->client_authorities;
  options.pem_key_cert_pairs = {{tls->private_key, tls->certificate_chain}};
  return grpc::SslServerCredentials(options);
}

void ConfigureConnections(grpc::ServerBuilder& builder) {
  // A second server on the port must fail, not take half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Clients may ping as often as they like.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  // The calls of a client that has vanished end within a minute.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
}

void ConfigureMemory(grpc::ServerBuilder& builder, const RpcOptions& options) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(options.max_message_bytes));
  // gRPC inflates a message whole before it checks the size, and a few
  // megabytes can hold gigabytes. Packages have a compression of their own.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  // Bounds the messages that are still arriving.
  builder.SetResourceQuota(grpc::ResourceQuota()
                               .Resize(2 * options.limits.max_received_bytes +
                                       8 * options.max_message_bytes)
                               .SetMaxThreads(kMaxReflectionThreads));
}

}  // namespace

struct RpcServer::State {
  const Backend& backend;
  const RpcOptions options;
  GrpcCalls calls;
  std::deque<RoutedService> services;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<Pacemaker> pacemaker;
};

RpcServer::RpcServer(const Backend& backend, const Tokens& tokens,
                     CallCounts& counts, const RpcOptions& options)
    : state_(new State{backend, options,
                       GrpcCalls(backend, tokens, counts, options.limits)}) {}

RpcServer::~RpcServer() = default;

absl::StatusOr<int> RpcServer::Start() {
  ForwardLibraryLogs();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  const RpcOptions& options = state_->options;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(options.listen, CredentialsFor(options.tls), &port);
  ConfigureConnections(builder);
  ConfigureMemory(builder, options);
  for (const auto* service : ServiceDescriptors()) {
    builder.RegisterService(
        &state_->services.emplace_back(*service, state_->calls));
  }
  state_->server = builder.BuildAndStart();
  if (!state_->server) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("cannot listen on {}: the port is in use, or the "
                             "address is not this machine's",
                             options.listen));
  }
  ReportHealth();
  state_->pacemaker = std::make_unique<Pacemaker>(*state_->server);
  state_->backend.threads->Every(Pacemaker::kInterval,
                                 [this] { state_->pacemaker->Beat(); });
  return port;
}

void RpcServer::ReportHealth() {
  const bool serving = state_->backend.systems->readiness().ok();
  auto& health = *state_->server->GetHealthCheckService();
  health.SetServingStatus("", serving);
  for (const auto* service : ServiceDescriptors()) {
    health.SetServingStatus(service->full_name(), serving);
  }
}

void RpcServer::Stop() {
  if (state_->server) {
    state_->pacemaker.reset();
    state_->server->GetHealthCheckService()->Shutdown();
    state_->calls.Stop(kStopPatience);
    state_->server->Shutdown(std::chrono::system_clock::now());
  }
}

}  // namespace deltaq::server
