#include "server/grpc/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>

#include "base/descriptors.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server {
namespace {

void SetSocketOption(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

// Returns -1 on failure.
int OpenSocket(const std::string& host, const std::string& port) {
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST,
                          .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) {
    return -1;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found,
                                                               freeaddrinfo);
  const int opened = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  SetSocketOption(opened, SOL_SOCKET, SO_REUSEADDR, 1);
  SetSocketOption(opened, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(opened, address->ai_addr, address->ai_addrlen) != 0 ||
      listen(opened, SOMAXCONN) != 0) {
    close(opened);
    return -1;
  }
  return opened;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(
    const std::string& address) {
  std::string host = address.substr(0, address.rfind(':'));
  const std::string port = address.substr(host.size() + 1);
  std::erase_if(host,
                [](char letter) { return letter == '[' || letter == ']'; });
  // Either way of writing "any address" covers IPv6 too, if the machine has it.
  const bool is_any = host == "0.0.0.0" || host == "::";
  int opened = OpenSocket(is_any ? "::" : host, port);
  if (opened < 0 && is_any) {
    opened = OpenSocket("0.0.0.0", port);
  }
  if (opened < 0) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("cannot listen on {}: the port is in use, or the "
                             "address is not this machine's",
                             address));
  }
  return std::make_unique<Listener>(opened);
}

Listener::~Listener() {
  thread_.request_stop();
  // This ends a pending accept.
  shutdown(socket_, SHUT_RDWR);
  thread_ = {};
  close(socket_);
}

int Listener::port() const {
  // Both families have the port in the same place.
  sockaddr_in6 address = {};
  socklen_t size = sizeof address;
  getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

void Listener::Start(std::function<void(int)> serve) {
  thread_ = std::jthread(
      [this, serve = std::move(serve)](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const int connection = CheckSpareDescriptors().ok()
                                     ? accept4(socket_, nullptr, nullptr,
                                               SOCK_NONBLOCK | SOCK_CLOEXEC)
                                     : -1;
          if (connection >= 0) {
            SetSocketOption(connection, IPPROTO_TCP, TCP_NODELAY, 1);
            serve(connection);
          } else if (!stop.stop_requested()) {
            std::this_thread::sleep_for(std::chrono::milliseconds(50));
          }
        }
      });
}

}  // namespace deltaq::server
