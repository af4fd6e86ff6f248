#include "deltaq/client.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/try.h"
#include "client/sdk/server_pool.h"
#include "fmt/format.h"

namespace deltaq {
namespace {

absl::Status CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  if (colon == 0 || colon == std::string::npos ||
      address.find_first_of("/ ") != std::string::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 1 ||
      port > 65535) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("the server \"{}\" is not HOST:PORT, such as "
                             "127.0.0.1:7407",
                             address));
  }
  return absl::OkStatus();
}

// Empty for an empty path.
absl::StatusOr<std::string> ReadPem(const std::string& path) {
  if (path.empty()) {
    return std::string();
  }
  const std::ifstream file(path);
  if (!file) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  }
  std::ostringstream content;
  content << file.rdbuf();
  if (content.view().find("-----BEGIN ") == std::string_view::npos) {
    return Error(Reason::kInvalidArgument, path + " is not a PEM file");
  }
  return content.str();
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(
    const ClientOptions& options) {
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return Error(Reason::kInvalidArgument,
                 "mutual TLS needs both a certificate and its key");
  }
  if (!options.tls && options.tls_ca.empty() && options.tls_cert.empty()) {
    return grpc::InsecureChannelCredentials();
  }
  grpc::SslCredentialsOptions tls;
  DQ_ASSIGN(tls.pem_root_certs, ReadPem(options.tls_ca));
  DQ_ASSIGN(tls.pem_cert_chain, ReadPem(options.tls_cert));
  DQ_ASSIGN(tls.pem_private_key, ReadPem(options.tls_key));
  return grpc::SslCredentials(tls);
}

}  // namespace

absl::StatusOr<Client> Client::Create(ClientOptions options) {
  if (options.servers.empty()) {
    return Error(Reason::kInvalidArgument, "no server is named");
  }
  for (const std::string& address : options.servers) {
    DQ_TRY(CheckAddress(address));
  }
  // gRPC aborts on a header that it cannot send.
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return Error(Reason::kInvalidArgument,
                 "a token is printable ASCII without spaces");
  }
  DQ_ASSIGN(auto credentials, CredentialsFor(options));
  return Client(
      std::make_shared<ServerPool>(std::move(options), std::move(credentials)));
}

Client::Client(std::shared_ptr<ServerPool> pool) : pool_(std::move(pool)) {}

}  // namespace deltaq
