#include "server/http/http_connection.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/status.hpp>
#include <chrono>
#include <future>
#include <system_error>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/check.h"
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
constexpr size_t kPieceBytes = 64 << 10;
constexpr std::chrono::seconds kHeaderTimeout(10);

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

// This defeats DNS rebinding: a page of another site can point its own name at
// our address, but cannot make the browser send our name. The port is ignored,
// because tunnels change it.
bool IsOwnHost(const std::string& host, asio::ip::address reached,
               const std::vector<std::string>& names) {
  if (reached.is_v6() && reached.to_v6().is_v4_mapped()) {
    reached = asio::ip::make_address_v4(asio::ip::v4_mapped, reached.to_v6());
  }
  return host == reached.to_string() ||
         (reached.is_loopback() &&
          (host == "localhost" || host == "127.0.0.1" || host == "::1")) ||
         std::ranges::find(names, host) != names.end();
}

// One client's connection. Its pending operation or its handler keeps it alive.
// The methods of HttpExchange run on the handler's thread, and all others on
// the thread of the sockets.
template <typename Stream>
class HttpConnection final
    : public HttpExchange,
      public std::enable_shared_from_this<HttpConnection<Stream>> {
 public:
  HttpConnection(HttpConnections& shared, Stream stream)
      : shared_(shared), stream_(std::move(stream)), deadline_(shared.io) {
    ++shared_.count;
  }
  ~HttpConnection() override { --shared_.count; }

  void Start() {
    error_code ignored;
    socket().set_option(Tcp::no_delay(true), ignored);
    if constexpr (kIsTls) {
      BeginIdling(kHeaderTimeout);
      stream_.async_handshake(
          TlsStream::server,
          [self = this->shared_from_this()](const error_code& error) {
            error ? self->Finish() : self->ReadHeader();
          });
    } else {
      ReadHeader();
    }
  }

  const HttpRequest& request() const override { return request_; }
  bool has_begun_response() const override { return has_begun_; }

  absl::StatusOr<std::string_view> ReadBody() override {
    if (std::exchange(awaits_continue_, false)) {
      Send("HTTP/1.1 100 Continue\r\n\r\n").IgnoreError();
    }
    piece_.resize(kPieceBytes);
    buffer_.reserve(kPieceBytes);
    auto& body = parser_->get().body();
    body = {.data = piece_.data(), .size = piece_.size()};
    while (!parser_->is_done() && body.size == piece_.size()) {
      const error_code error = Await([this](Done done) {
        BeginIdling(shared_.site.patience);
        http::async_read_some(stream_, buffer_, *parser_, std::move(done));
      });
      if (error && error != http::error::need_buffer) {
        return Error(Reason::kInvalidArgument,
                     fmt::format("the body broke off, so nothing was done: {}",
                                 error.message()));
      }
    }
    return std::string_view(piece_).substr(0, piece_.size() - body.size);
  }

  void AddHeader(std::string name, std::string value) override {
    added_headers_.emplace_back(std::move(name), std::move(value));
  }

  void Respond(HttpResponse response) override {
    is_complete_ = Send(WholeResponse(response)).ok();
  }

  // HTTP/1.0 has no chunks, so there the end of the connection ends the body.
  absl::Status BeginResponse(HttpResponse head) override {
    is_chunked_ = parser_->get().version() != 10;
    return Send(
        Head(head, is_chunked_ ? "Transfer-Encoding: chunked\r\n" : ""));
  }

  absl::Status WriteBody(std::string_view bytes) override {
    if (bytes.empty()) {
      return absl::OkStatus();
    }
    return is_chunked_
               ? Send(fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes))
               : Send(bytes);
  }

  absl::Status EndBody() override {
    absl::Status sent = is_chunked_ ? Send("0\r\n\r\n") : absl::OkStatus();
    is_complete_ = sent.ok();
    return sent;
  }

  bool HasClientLeft() override {
    return Await([this](const Done& done) {
             pollfd state = {.fd = socket().native_handle(),
                             .events = POLLRDHUP};
             const bool has_left =
                 !socket().is_open() || poll(&state, 1, 0) > 0;
             done(has_left ? error_code(asio::error::eof) : error_code(), 0);
           })
        .failed();
  }

  std::function<void()> Closer() override {
    return [&io = shared_.io, weak = this->weak_from_this()] {
      asio::post(io, [weak] {
        if (const auto self = weak.lock()) {
          self->Close();
        }
      });
    };
  }

 private:
  static constexpr bool kIsTls = std::is_same_v<Stream, TlsStream>;
  using Done = std::function<void(const error_code&, size_t)>;

  Tcp::socket& socket() {
    if constexpr (kIsTls) {
      return stream_.next_layer();
    } else {
      return stream_;
    }
  }

  // For the handler's thread: has the other one start an operation, and waits
  // for its end.
  error_code Await(const std::function<void(Done)>& start) {
    const auto outcome = std::make_shared<std::promise<error_code>>();
    std::future<error_code> awaited = outcome->get_future();
    asio::post(shared_.io, [this, start, outcome] {
      start([this, outcome](const error_code& error, size_t) {
        EndWaiting();
        outcome->set_value(error);
      });
    });
    return awaited.get();
  }

  absl::Status Send(std::string_view bytes) {
    const error_code error = Await(
        [this, bytes](Done done) { StartWriting(bytes, std::move(done)); });
    return error ? absl::CancelledError("the client has left")
                 : absl::OkStatus();
  }

  void StartWriting(std::string_view bytes, Done done) {
    CloseAfter(shared_.site.patience);
    asio::async_write(stream_, asio::buffer(bytes), std::move(done));
  }

  // A response that has broken off must not pass for a whole one, so the client
  // gets a reset.
  void Close() {
    error_code ignored;
    if (shared_.busy.contains(busy_number_)) {
      socket().set_option(Tcp::socket::linger(true, 0), ignored);
    }
    socket().close(ignored);
  }

  void CloseAfter(std::chrono::seconds time) {
    deadline_.expires_after(time);
    deadline_.async_wait([weak = this->weak_from_this()](error_code error) {
      if (const auto self = weak.lock(); self && !error) {
        self->Close();
      }
    });
  }

  void BeginIdling(std::chrono::seconds time) {
    EndWaiting();
    CloseAfter(time);
    idle_number_ = ++shared_.last_number;
    shared_.idle[idle_number_] = Closer();
  }

  void EndWaiting() {
    shared_.idle.erase(idle_number_);
    deadline_.cancel();
  }

  void ReadHeader() {
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(UINT64_MAX);
    has_begun_ = is_complete_ = false;
    BeginIdling(kHeaderTimeout);
    http::async_read_header(
        stream_, buffer_, *parser_,
        [self = this->shared_from_this()](const error_code& error, size_t) {
          self->EndWaiting();
          error ? self->OnHeaderError(error) : self->CheckHost();
        });
  }

  void OnHeaderError(const error_code& error) {
    if (error == http::error::header_limit) {
      Refuse(431, fmt::format("the headers exceed {} bytes", kMaxHeaderBytes));
    } else if (error != http::error::end_of_stream &&
               error.category() ==
                   make_error_code(http::error::bad_method).category()) {
      Refuse(400, fmt::format("this is not HTTP/1.1: {}", error.message()));
    }
  }

  void CheckHost() {
    const auto& header = parser_->get();
    const std::string host = HostWithoutPort(header[http::field::host]);
    error_code unknown;
    // Health checks of load balancers come so, and no browser does.
    const bool needs_host =
        header.version() != 10 || header.count(http::field::host) != 0;
    if (needs_host && (host.empty() || header.count(http::field::host) != 1)) {
      Refuse(400, "the request needs one Host header");
    } else if (needs_host &&
               !IsOwnHost(host, socket().local_endpoint(unknown).address(),
                          shared_.hosts)) {
      Refuse(421,
             "this server does not go by the name in the Host header; add that "
             "name to http_hosts in its configuration");
    } else {
      DescribeRequest();
      StartHandler();
    }
  }

  void DescribeRequest() {
    const auto& header = parser_->get();
    const std::string_view target = header.target();
    const size_t question = std::min(target.find('?'), target.size());
    error_code unknown;
    const Tcp::endpoint peer = socket().remote_endpoint(unknown);
    request_ = {
        .method = std::string(header.method_string()),
        .path = std::string(target.substr(0, question)),
        .query =
            std::string(target.substr(std::min(question + 1, target.size()))),
        .peer = fmt::format("{}:{}", peer.address().to_string(), peer.port()),
        .over_tls = kIsTls};
    for (const auto& field : header) {
      std::string& value =
          request_
              .headers[absl::AsciiStrToLower(std::string(field.name_string()))];
      value.append(value.empty() ? "" : ", ").append(field.value());
    }
    awaits_continue_ = absl::EqualsIgnoreCase(
        std::string(request_.Header("expect")), "100-continue");
  }

  void StartHandler() {
    const MutexLock lock(shared_.mutex);
    if (shared_.stopping) {
      return;
    }
    try {
      std::thread(&HttpConnection::RunHandler, this->shared_from_this())
          .detach();
    } catch (const std::system_error&) {
      return Refuse(503, "the server has no thread to spare; try again");
    }
    ++shared_.running_handlers;
    busy_number_ = ++shared_.last_number;
    shared_.busy[busy_number_] = Closer();
  }

  // Passes its reference back, so that the connection never ends on this
  // thread.
  static void RunHandler(std::shared_ptr<HttpConnection> connection) {
    HttpConnections& shared = connection->shared_;
    shared.site.handle(*connection);
    asio::post(shared.io,
               [self = std::move(connection)] { self->OnHandlerEnded(); });
    const MutexLock lock(shared.mutex);
    --shared.running_handlers;
    shared.handler_ended.NotifyAll();
  }

  void OnHandlerEnded() {
    if (!is_complete_) {
      Close();
    }
    shared_.busy.erase(busy_number_);
    if (is_complete_) {
      keeps_alive_ ? ReadHeader() : Finish();
    }
  }

  void Refuse(unsigned status, std::string_view message) {
    is_refused_ = true;
    piece_ = WholeResponse(shared_.site.refuse(status, message));
    StartWriting(piece_, [self = this->shared_from_this()](
                             const error_code& error, size_t) {
      if (!error) {
        self->Finish();
      }
    });
  }

  std::string WholeResponse(const HttpResponse& response) {
    std::string text = Head(
        response, fmt::format("Content-Length: {}\r\n", response.body.size()));
    return parser_->get().method() == http::verb::head ? text
                                                       : text + response.body;
  }

  // `framing` is the header that tells where the body ends, if there is one.
  std::string Head(const HttpResponse& response, std::string_view framing) {
    DQ_CHECK(!std::exchange(has_begun_, true), "a request has one response");
    keeps_alive_ = !is_refused_ && parser_->is_done() &&
                   parser_->keep_alive() && !framing.empty();
    std::string head = fmt::format(
        "HTTP/1.1 {} {}\r\nDate: {}\r\nConnection: {}\r\nContent-Type: "
        "{}\r\n{}",
        response.status,
        std::string_view(
            http::obsolete_reason(http::int_to_status(response.status))),
        absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::Now(),
                         absl::UTCTimeZone()),
        keeps_alive_ ? "keep-alive" : "close", response.content_type, framing);
    for (const auto& [name, value] : kSecurityHeaders) {
      head += fmt::format("{}: {}\r\n", name, value);
    }
    std::ranges::copy(response.headers, std::back_inserter(added_headers_));
    for (const auto& [name, value] : std::exchange(added_headers_, {})) {
      DQ_CHECK(value.find_first_of("\r\n") == std::string::npos,
               "a header has one line");
      head += fmt::format("{}: {}\r\n", name, value);
    }
    return head + "\r\n";
  }

  // Closing with input unread would reset the connection, and the client might
  // never see why it was refused.
  void Finish() {
    error_code ignored;
    socket().shutdown(Tcp::socket::shutdown_send, ignored);
    BeginIdling(kHeaderTimeout);
    buffer_.clear();
    Discard();
  }

  void Discard() {
    socket().async_read_some(
        buffer_.prepare(kPieceBytes),
        [self = this->shared_from_this()](const error_code& error, size_t) {
          error ? self->EndWaiting() : self->Discard();
        });
  }

  HttpConnections& shared_;
  Stream stream_;
  asio::steady_timer deadline_;
  uint64_t idle_number_ = 0;
  uint64_t busy_number_ = 0;
  boost::beast::flat_buffer buffer_{kMaxHeaderBytes + kPieceBytes};
  std::optional<http::request_parser<http::buffer_body>> parser_;

  // These concern the present request.
  HttpRequest request_;
  // A piece of its body, or its refusal.
  std::string piece_;
  std::vector<std::pair<std::string, std::string>> added_headers_;
  bool awaits_continue_ = false;
  bool has_begun_ = false;
  bool is_chunked_ = false;
  bool is_complete_ = false;
  bool is_refused_ = false;
  bool keeps_alive_ = false;
};

template <typename Stream>
void ServeStream(HttpConnections& shared, Stream stream) {
  std::make_shared<HttpConnection<Stream>>(shared, std::move(stream))->Start();
}

}  // namespace

void ServeConnection(HttpConnections& shared, Tcp::socket socket) {
  shared.tls ? ServeStream(shared, TlsStream(std::move(socket), *shared.tls))
             : ServeStream(shared, std::move(socket));
}

std::string HostWithoutPort(std::string_view authority) {
  return absl::AsciiStrToLower(std::string(
      authority.starts_with('[') ? authority.substr(1, authority.find(']') - 1)
                                 : authority.substr(0, authority.find(':'))));
}

}  // namespace deltaq::server
