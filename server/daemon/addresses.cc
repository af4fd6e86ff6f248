#include "server/daemon/addresses.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

absl::Status AddressError(std::string_view flag, std::string_view address,
                          std::string_view problem) {
  return Error(Reason::kInvalidArgument,
               fmt::format("{} {}: {}", flag, address, problem));
}

absl::StatusOr<ListenAddress> SplitAddress(std::string_view flag,
                                           const std::string& address) {
  const size_t colon = address.rfind(':');
  ListenAddress split = {address.substr(0, colon)};
  if (colon == 0 || colon == std::string::npos ||
      !std::ranges::all_of(address, absl::ascii_isgraph) ||
      !absl::SimpleAtoi(address.substr(colon + 1), &split.port) ||
      split.port < 0 || split.port > 65535) {
    return AddressError(flag, address,
                        "write it as HOST:PORT, such as 127.0.0.1:7407");
  }
  return split;
}

absl::StatusOr<ListenAddress> ResolveAddress(std::string_view flag,
                                             const std::string& address) {
  DQ_ASSIGN(ListenAddress resolved, SplitAddress(flag, address));
  std::string name = resolved.host;
  if (name.starts_with('[') && name.ends_with(']')) {
    name = name.substr(1, name.size() - 2);
  }
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &first)) {
    return AddressError(flag, address, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> all(first, freeaddrinfo);
  std::array<char, NI_MAXHOST> host = {};
  getnameinfo(first->ai_addr, first->ai_addrlen, host.data(), host.size(),
              nullptr, 0, NI_NUMERICHOST);
  resolved.host = first->ai_family == AF_INET6
                      ? fmt::format("[{}]", host.data())
                      : host.data();
  return resolved;
}

absl::StatusOr<ListenAddress> ResolveListener(const Config& config,
                                              std::string_view flag,
                                              const std::string& address) {
  DQ_ASSIGN(ListenAddress resolved, ResolveAddress(flag, address));
  const bool loopback =
      resolved.host.starts_with("127.") || resolved.host == "[::1]";
  const bool guarded = config.tls && (!config.tokens.empty() ||
                                      !config.tls->client_authorities.empty());
  if (loopback || guarded) {
    return resolved;
  }
  if (!config.allow_insecure) {
    return AddressError(flag, address,
                        "listening beyond loopback needs TLS, and tokens or "
                        "client certificates; configure them, or pass "
                        "--allow-insecure on a network that you trust");
  }
  spdlog::warn("{} is open to the network without {}", address,
               config.tls ? "authentication" : "TLS");
  return resolved;
}

}  // namespace

absl::StatusOr<ListenAddresses> ResolveAddresses(const Config& config) {
  ListenAddresses addresses;
  DQ_ASSIGN(addresses.grpc, ResolveListener(config, "--listen", config.listen));
  DQ_ASSIGN(addresses.http, ResolveListener(config, "--http", config.http));
  if (!config.gateway.empty()) {
    DQ_ASSIGN(addresses.gateway,
              ResolveListener(config, "--gateway", config.gateway));
  }
  if (!config.advertise.empty()) {
    DQ_TRY(SplitAddress("--advertise", config.advertise).status());
  } else if (!config.store.empty() && (addresses.grpc.host == "0.0.0.0" ||
                                       addresses.grpc.host == "[::]")) {
    return AddressError("--listen", config.listen,
                        "clients cannot be sent there from other servers; give "
                        "this server's own address with --advertise");
  }
  return addresses;
}

}  // namespace deltaq::server
