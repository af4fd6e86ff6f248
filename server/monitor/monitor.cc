#include "server/monitor/monitor.h"

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/access/permissions.h"
#include "server/monitor/http_server.h"
#include "server/monitor/listings.h"
#include "server/monitor/metrics.h"
#include "server/monitor/web_files.h"

namespace deltaq::server {
namespace {

constexpr std::string_view kCallPrefix = "/api/";

unsigned HttpStatusOf(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kInvalidArgument:
    case kFailedPrecondition:
    case kOutOfRange:
      return 400;
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kUnavailable:
      return 503;
    default:
      return 500;
  }
}

HttpResponse Refusal(const absl::Status& error) {
  HttpResponse response = {
      .status = HttpStatusOf(error.code()),
      .body = fmt::format("{}\n", MessageOf(error)),
      .headers = {{"Deltaq-Reason", std::string(ReasonName(ReasonOf(error)))}}};
  if (absl::IsUnauthenticated(error)) {
    response.headers.emplace_back("WWW-Authenticate",
                                  "Bearer realm=\"deltaq\"");
  }
  return response;
}

absl::StatusOr<const Caller*> Admit(const Monitored& monitored,
                                    const HttpRequest& request) {
  DQ_ASSIGN(const Caller* caller,
            monitored.tokens->Authenticate(request.authorization));
  DQ_TRY(RequireRole(*caller, {Role::kMonitor}));
  return caller;
}

// Probes have no token, and the cause may name the database.
HttpResponse Readiness(const Monitored& monitored, const HttpRequest& request) {
  const absl::Status readiness = monitored.systems->readiness();
  if (readiness.ok()) {
    return {200, "ready\n"};
  }
  return {503, Admit(monitored, request).ok()
                   ? fmt::format("not ready: {}\n", MessageOf(readiness))
                   : "not ready\n"};
}

HttpAnswer Metrics(const Monitored& monitored, const HttpRequest& request) {
  const auto caller = Admit(monitored, request);
  if (!caller.ok()) {
    return Refusal(caller.status());
  }
  return [&monitored, caller]() -> HttpResponse {
    return {200, RenderMetrics(monitored, **caller),
            "text/plain; version=0.0.4; charset=utf-8"};
  };
}

HttpAnswer Listing(const Monitored& monitored, HttpRequest request) {
  const auto caller = Admit(monitored, request);
  if (!caller.ok()) {
    return Refusal(caller.status());
  }
  return [&monitored, caller, call = std::move(request)]() -> HttpResponse {
    auto json = CallAsJson(monitored, **caller,
                           call.path.substr(kCallPrefix.size()), call.body);
    if (!json.ok()) {
      return Refusal(json.status());
    }
    return {200, *std::move(json), "application/json"};
  };
}

// The page's files hold no data and need no token: the page asks for one.
HttpAnswer Route(const Monitored& monitored, HttpRequest request) {
  const bool is_call = request.path.starts_with(kCallPrefix);
  if (request.method != (is_call ? "POST" : "GET")) {
    return HttpResponse{.status = 405,
                        .body = "this path does not take that method\n",
                        .headers = {{"Allow", is_call ? "POST" : "GET, HEAD"}}};
  }
  if (is_call) {
    return Listing(monitored, std::move(request));
  }
  if (request.path == "/metrics") {
    return Metrics(monitored, request);
  }
  if (request.path == "/healthz") {
    return HttpResponse{200, "ok\n"};
  }
  if (request.path == "/readyz") {
    return Readiness(monitored, request);
  }
  if (const WebFile* file =
          FindWebFile(request.path == "/" ? "/index.html" : request.path)) {
    return HttpResponse{200, std::string(file->content),
                        std::string(file->content_type)};
  }
  return HttpResponse{404, "not found; try /, /metrics, /healthz or /readyz\n"};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Monitor>> Monitor::Start(
    const MonitorOptions& options, Monitored monitored) {
  auto route = [parts = std::move(monitored)](HttpRequest request) {
    return Route(parts, std::move(request));
  };
  DQ_ASSIGN(auto server, HttpServer::Start(options, std::move(route)));
  return std::make_unique<Monitor>(std::move(server));
}

Monitor::Monitor(std::unique_ptr<HttpServer> server)
    : server_(std::move(server)) {}

Monitor::~Monitor() = default;

std::string Monitor::address() const { return server_->address(); }

}  // namespace deltaq::server
