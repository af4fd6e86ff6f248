#include "server/http/http_server.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <map>
#include <optional>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Tcp = asio::ip::tcp;
using TlsStream = asio::ssl::stream<Tcp::socket>;

constexpr uint32_t kMaxHeaderBytes = 16 << 10;
constexpr uint64_t kMaxBodyBytes = 64 << 10;
constexpr int kMaxConnections = 256;
constexpr std::chrono::seconds kReadTimeout(10);
constexpr std::chrono::seconds kWriteTimeout(30);
constexpr std::chrono::milliseconds kAcceptPause(100);

constexpr std::array<std::pair<const char*, const char*>, 5> kSecurityHeaders =
    {{
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; "
         "img-src 'self'; connect-src 'self'; base-uri 'none'; "
         "form-action 'none'; frame-ancestors 'none'; "
         "require-trusted-types-for 'script'"},
        {"X-Content-Type-Options", "nosniff"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Referrer-Policy", "no-referrer"},
        {"Cache-Control", "no-store"},
    }};

// Returns the host in lower case, and an IPv6 address without its brackets.
std::string HostWithoutPort(std::string_view authority) {
  return absl::AsciiStrToLower(std::string(
      authority.starts_with('[') ? authority.substr(1, authority.find(']') - 1)
                                 : authority.substr(0, authority.find(':'))));
}

// What the connections of one server share.
struct SharedState {
  // This defeats DNS rebinding: a page of another site can point its own name
  // at our address, but cannot make the browser send our name. The port is
  // ignored, because tunnels change it.
  bool AcceptsHost(const std::string& host, asio::ip::address reached) const {
    if (reached.is_v6() && reached.to_v6().is_v4_mapped()) {
      reached = asio::ip::make_address_v4(asio::ip::v4_mapped, reached.to_v6());
    }
    return host == reached.to_string() ||
           (reached.is_loopback() &&
            (host == "localhost" || host == "127.0.0.1" || host == "::1")) ||
           std::ranges::find(hosts, host) != hosts.end();
  }

  // Returns false if every connection has a request under way.
  bool CloseLongestIdle() {
    if (idle.empty()) {
      return false;
    }
    idle.extract(idle.begin()).mapped()();
    return true;
  }

  std::vector<std::string> hosts;
  HttpHandler handler;
  // What closes each connection that waits for its client, oldest first.
  std::map<uint64_t, std::function<void()>> idle;
  uint64_t last_idle_number = 0;
  std::atomic<int> connections = 0;
  std::optional<asio::ssl::context> tls;
  // It holds connections, which use the members above until they are destroyed.
  asio::io_context io{1};
};

// One client's connection. Its pending operation or responder keeps it alive.
template <typename Stream>
class HttpConnection
    : public std::enable_shared_from_this<HttpConnection<Stream>> {
 public:
  HttpConnection(SharedState& shared, Stream stream)
      : shared_(shared), stream_(std::move(stream)), deadline_(shared.io) {
    ++shared_.connections;
  }
  ~HttpConnection() { --shared_.connections; }

  void Start() {
    if constexpr (std::is_same_v<Stream, TlsStream>) {
      BeginIdling();
      stream_.async_handshake(
          TlsStream::server,
          [self = this->shared_from_this()](const error_code& error) {
            error ? self->Finish() : self->Read();
          });
    } else {
      Read();
    }
  }

 private:
  Tcp::socket& socket() {
    if constexpr (std::is_same_v<Stream, TlsStream>) {
      return stream_.next_layer();
    } else {
      return stream_;
    }
  }

  void CloseAfter(std::chrono::seconds time) {
    deadline_.expires_after(time);
    deadline_.async_wait([weak = this->weak_from_this()](error_code error) {
      if (const auto self = weak.lock(); self && !error) {
        self->socket().close(error);
      }
    });
  }

  void BeginIdling() {
    EndIdling();
    CloseAfter(kReadTimeout);
    idle_number_ = ++shared_.last_idle_number;
    shared_.idle[idle_number_] = [weak = this->weak_from_this()] {
      error_code ignored;
      if (const auto self = weak.lock()) {
        self->socket().close(ignored);
      }
    };
  }

  void EndIdling() { shared_.idle.erase(idle_number_); }

  void Read() {
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(kMaxBodyBytes);
    BeginIdling();
    http::async_read(
        stream_, buffer_, *parser_,
        [self = this->shared_from_this()](const error_code& error, size_t) {
          self->EndIdling();
          error ? self->OnReadError(error) : self->Answer();
        });
  }

  void OnReadError(const error_code& error) {
    if (error == http::error::header_limit) {
      Write(
          {431, fmt::format("the headers exceed {} bytes\n", kMaxHeaderBytes)});
    } else if (error == http::error::body_limit) {
      Write({413, fmt::format("the body exceeds {} bytes\n", kMaxBodyBytes)});
    } else if (error != http::error::end_of_stream &&
               error.category() ==
                   make_error_code(http::error::bad_method).category()) {
      Write({400, fmt::format("this is not HTTP/1.1: {}\n", error.message())});
    }
  }

  void Answer() {
    const auto& request = parser_->get();
    const std::string host = HostWithoutPort(request[http::field::host]);
    error_code unknown;
    // Health checks of load balancers come so, and no browser does.
    const bool needs_host =
        request.version() != 10 || request.count(http::field::host) != 0;
    if (needs_host && (host.empty() || request.count(http::field::host) != 1)) {
      return Write({400, "the request needs one Host header\n"});
    }
    if (needs_host && !shared_.AcceptsHost(
                          host, socket().local_endpoint(unknown).address())) {
      return Write({421,
                    "this server does not go by the name in the Host header; "
                    "add that name to http_hosts in its configuration\n"});
    }
    const std::string_view target = request.target();
    const Tcp::endpoint peer = socket().remote_endpoint(unknown);
    deadline_.cancel();
    shared_.handler(
        {.method = is_head() ? "GET" : std::string(request.method_string()),
         .path = std::string(target.substr(0, target.find('?'))),
         .peer = fmt::format("{}:{}", peer.address().to_string(), peer.port()),
         .authorization = std::string(request[http::field::authorization]),
         .body = request.body()},
        [self = this->shared_from_this()](HttpResponse response) {
          asio::post(self->shared_.io,
                     [self, ready = std::move(response)]() mutable {
                       self->Write(std::move(ready));
                     });
        });
  }

  bool is_head() const { return parser_->get().method() == http::verb::head; }

  void Write(HttpResponse response) {
    response_ = {};
    response_.result(response.status);
    response_.keep_alive(parser_->is_done() && parser_->keep_alive());
    response_.set(http::field::date,
                  absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::Now(),
                                   absl::UTCTimeZone()));
    response_.set(http::field::content_type, response.content_type);
    for (const auto& [name, value] : kSecurityHeaders) {
      response_.set(name, value);
    }
    for (const auto& [name, value] : response.headers) {
      response_.set(name, value);
    }
    response_.content_length(response.body.size());
    if (!is_head()) {
      response_.body() = std::move(response.body);
    }
    CloseAfter(kWriteTimeout);
    http::async_write(
        stream_, response_,
        [self = this->shared_from_this()](const error_code& error, size_t) {
          if (!error) {
            self->response_.keep_alive() ? self->Read() : self->Finish();
          }
        });
  }

  // Closing with input unread would reset the connection, and the client might
  // never see why it was refused.
  void Finish() {
    error_code ignored;
    socket().shutdown(Tcp::socket::shutdown_send, ignored);
    BeginIdling();
    Discard();
  }

  void Discard() {
    socket().async_read_some(
        buffer_.prepare(kMaxHeaderBytes),
        [self = this->shared_from_this()](const error_code& error, size_t) {
          error ? self->EndIdling() : self->Discard();
        });
  }

  SharedState& shared_;
  Stream stream_;
  asio::steady_timer deadline_;
  uint64_t idle_number_ = 0;
  boost::beast::flat_buffer buffer_{kMaxHeaderBytes + kMaxBodyBytes};
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> response_;
};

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
  State(const HttpOptions& options, const std::string& port,
        HttpHandler handler) {
    const std::string host = HostWithoutPort(options.listen);
    shared_.handler = std::move(handler);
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

  ~State() { Stop(); }

  void Stop() {
    shared_.io.stop();
    if (thread_.joinable()) {
      thread_.join();
    }
  }

  const std::string& address() const { return address_; }

 private:
  void Accept() {
    acceptor_.async_accept([this](const error_code& error, Tcp::socket socket) {
      if (error) {
        // An immediate retry would not help with too many open files.
        pause_.expires_after(kAcceptPause);
        pause_.async_wait([this](const error_code&) { Accept(); });
        return;
      }
      if (shared_.connections < kMaxConnections || shared_.CloseLongestIdle()) {
        shared_.tls ? Serve(TlsStream(std::move(socket), *shared_.tls))
                    : Serve(std::move(socket));
      }
      Accept();
    });
  }

  template <typename Stream>
  void Serve(Stream stream) {
    std::make_shared<HttpConnection<Stream>>(shared_, std::move(stream))
        ->Start();
  }

  SharedState shared_;
  Tcp::acceptor acceptor_{shared_.io};
  asio::steady_timer pause_{shared_.io};
  std::string address_;
  std::thread thread_;
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const HttpOptions& options, HttpHandler handler) {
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
        std::make_unique<State>(options, port, std::move(handler)));
  } catch (const boost::system::system_error& error) {
    return refuse(error.code().message());
  }
}

HttpServer::HttpServer(std::unique_ptr<State> state)
    : state_(std::move(state)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::address() const { return state_->address(); }

void HttpServer::Stop() { state_->Stop(); }

}  // namespace deltaq::server
