#include "server/http/http_server.h"

#include <array>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <thread>

#include "absl/strings/numbers.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/http/http_connection.h"

namespace deltaq::server {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr std::chrono::milliseconds kAcceptPause(100);

// Throws if the settings are unusable.
asio::ssl::context MakeTlsContext(const TlsSettings& settings) {
  asio::ssl::context context(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  context.use_certificate_chain(asio::buffer(settings.certificate_chain));
  context.use_private_key(asio::buffer(settings.private_key),
                          asio::ssl::context::pem);
  if (!settings.client_authorities.empty()) {
    context.add_certificate_authority(
        asio::buffer(settings.client_authorities));
    context.set_verify_mode(asio::ssl::verify_peer |
                            asio::ssl::verify_fail_if_no_peer_cert);
    // Without one, OpenSSL fails every client that tries to resume a session.
    static constexpr std::array<unsigned char, 2> kSessions = {'d', 'q'};
    SSL_CTX_set_session_id_context(context.native_handle(), kSessions.data(),
                                   kSessions.size());
  }
  return context;
}

}  // namespace

class HttpServer::State {
 public:
  // Throws if it cannot listen.
  State(const HttpOptions& options, const std::string& port, HttpSite site) {
    const std::string host = HostWithoutPort(options.listen);
    shared_.site = std::move(site);
    shared_.hosts = {host};
    for (const std::string& name : options.hosts) {
      shared_.hosts.push_back(HostWithoutPort(name));
    }
    if (options.tls) {
      shared_.tls = MakeTlsContext(*options.tls);
    }
    acceptor_ = Tcp::acceptor(
        shared_.io,
        Tcp::resolver(shared_.io).resolve(host, port).begin()->endpoint());
    address_ = fmt::format("{}:{}",
                           options.listen.substr(0, options.listen.rfind(':')),
                           acceptor_.local_endpoint().port());
    Accept();
    thread_ = std::thread([this] { shared_.io.run(); });
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): only if memory has run out.
  ~State() {
    AwaitHandlers();
    shared_.io.stop();
    thread_.join();
  }

  const std::string& address() const { return address_; }

 private:
  // Handlers get a moment to tell their clients that the server is stopping.
  void AwaitHandlers() {
    const auto deadline =
        std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
    const MutexLock lock(shared_.mutex);
    shared_.stopping = true;
    while (shared_.running_handlers > 0 &&
           shared_.handler_ended.WaitUntil(shared_.mutex, deadline)) {
    }
    asio::post(shared_.io, [this] {
      for (const auto& [number, close] : shared_.busy) {
        close();
      }
    });
    while (shared_.running_handlers > 0) {
      shared_.handler_ended.Wait(shared_.mutex);
    }
  }

  void Accept() {
    acceptor_.async_accept([this](const error_code& error, Tcp::socket socket) {
      if (error) {
        // An immediate retry would not help with too many open files.
        pause_.expires_after(kAcceptPause);
        pause_.async_wait([this](const error_code&) { Accept(); });
        return;
      }
      if (shared_.count < shared_.site.max_connections || CloseLongestIdle()) {
        ServeConnection(shared_, std::move(socket));
      }
      Accept();
    });
  }

  // Returns false if no connection waits for its client.
  bool CloseLongestIdle() {
    if (shared_.idle.empty()) {
      return false;
    }
    shared_.idle.extract(shared_.idle.begin()).mapped()();
    return true;
  }

  HttpConnections shared_;
  Tcp::acceptor acceptor_{shared_.io};
  asio::steady_timer pause_{shared_.io};
  std::string address_;
  std::thread thread_;
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const HttpOptions& options, HttpSite site) {
  const auto refuse = [&](std::string_view problem) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("cannot serve HTTP on {}: {}", options.listen, problem));
  };
  const size_t colon = options.listen.rfind(':');
  const std::string port = options.listen.substr(colon + 1);
  uint32_t number = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(port, &number) ||
      number > UINT16_MAX) {
    return refuse("the address must be HOST:PORT");
  }
  try {
    return std::make_unique<HttpServer>(
        std::make_unique<State>(options, port, std::move(site)));
  } catch (const boost::system::system_error& error) {
    return refuse(error.code().message());
  }
}

HttpServer::HttpServer(std::unique_ptr<State> state)
    : state_(std::move(state)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::address() const { return state_->address(); }

}  // namespace deltaq::server
