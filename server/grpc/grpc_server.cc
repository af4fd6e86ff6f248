#include "server/grpc/grpc_server.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "deltaq/v1/admin.grpc.pb.h"
#include "deltaq/v1/consumer.grpc.pb.h"
#include "deltaq/v1/producer.grpc.pb.h"
#include "fmt/format.h"
#include "grpc/grpc.h"
#include "grpc/support/log.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/health_check_service_interface.h"
#include "server/grpc/grpc_call.h"
#include "server/grpc/idle_ping.h"
#include "server/grpc/listener.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

// Reflection does not use the callback API, so each of its calls takes a
// thread.
constexpr int kMaxReflectionThreads = 16;

// Makes reflection list the three services.
//
// Reflection knows only registered services, and a registered service would
// take its calls away from the dispatcher. The generated stubs are therefore
// registered for a random host name, which no client sends.
class ReflectionEntries {
 public:
  void Register(grpc::ServerBuilder& builder) {
    std::random_device random;
    const std::string host = fmt::format("{:x}{:x}{:x}{:x}.invalid", random(),
                                         random(), random(), random());
    builder.RegisterService(host, &producer_);
    builder.RegisterService(host, &consumer_);
    builder.RegisterService(host, &admin_);
  }

 private:
  v1::Producer::Service producer_;
  v1::Consumer::Service consumer_;
  v1::Admin::Service admin_;
};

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
  // Clients may ping as often as they like.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  // The calls of a client that has vanished end within a minute.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
}

void ConfigureMemory(grpc::ServerBuilder& builder, const GrpcOptions& options) {
  builder.SetMaxReceiveMessageSize(
      static_cast<int>(options.max_large_message_bytes));
  // gRPC inflates a message whole before it checks the size, and a few
  // megabytes can hold gigabytes. Packages have a compression of their own.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  // The quota limits the memory of messages that are still arriving.
  builder.SetResourceQuota(
      grpc::ResourceQuota()
          .Resize(2 * options.max_received_bytes +
                  std::max(8 * options.max_message_bytes,
                           options.max_large_message_bytes))
          .SetMaxThreads(kMaxReflectionThreads));
}

}  // namespace

struct GrpcServer::State {
  Service& service;
  const GrpcOptions options;
  GrpcDispatcher dispatcher;
  ReflectionEntries reflection_entries;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<IdlePing> idle_ping;
  std::unique_ptr<Listener> listener;
};

GrpcServer::GrpcServer(Service& service, const GrpcOptions& options)
    : state_(new State{
          service, options,
          GrpcDispatcher(service, {options.max_message_bytes,
                                   options.max_values_of_large_message})}) {}

GrpcServer::~GrpcServer() = default;

absl::StatusOr<int> GrpcServer::Start() {
  // This is never undone. After a large write, shutting the library down waits
  // up to ten seconds for one of its threads.
  grpc_init();
  ForwardLibraryLogs();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  const GrpcOptions& options = state_->options;
  DQ_ASSIGN(state_->listener, Listener::Bind(options.listen));
  grpc::ServerBuilder builder;
  using Acceptor = grpc::experimental::ExternalConnectionAcceptor;
  const std::shared_ptr<Acceptor> acceptor =
      builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::
              FROM_FD,
          CredentialsFor(options.tls));
  ConfigureConnections(builder);
  ConfigureMemory(builder, options);
  builder.RegisterCallbackGenericService(&state_->dispatcher);
  state_->reflection_entries.Register(builder);
  state_->server = builder.BuildAndStart();
  if (!state_->server) {
    return Error(Reason::kInvalidArgument,
                 "gRPC cannot start with these TLS settings");
  }
  state_->listener->Start(
      [acceptor, socket = state_->listener->socket()](int connection) {
        Acceptor::NewConnectionParameters parameters{socket, connection};
        acceptor->HandleNewConnection(&parameters);
      });
  UpdateHealth();
  state_->idle_ping = std::make_unique<IdlePing>(*state_->server);
  state_->service.threads().Every(IdlePing::kInterval,
                                  [this] { state_->idle_ping->Send(); });
  return state_->listener->port();
}

void GrpcServer::UpdateHealth() {
  if (!state_->server) {
    return;
  }
  const bool serving = state_->service.readiness().ok();
  auto& health = *state_->server->GetHealthCheckService();
  health.SetServingStatus("", serving);
  for (const auto* service : ServiceDescriptors()) {
    health.SetServingStatus(service->full_name(), serving);
  }
}

void GrpcServer::Stop() {
  state_->listener.reset();
  if (state_->server) {
    state_->idle_ping.reset();
    state_->server->GetHealthCheckService()->Shutdown();
    state_->server->Shutdown(std::chrono::system_clock::now());
  }
}

}  // namespace deltaq::server
