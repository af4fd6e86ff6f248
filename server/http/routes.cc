#include "server/http/routes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/http/json_call.h"
#include "server/http/metrics.h"
#include "server/http/monitor_files.h"

namespace deltaq::server {
namespace {

constexpr std::string_view kCallPrefix = "/api/";

// The methods that the web monitor may call. None of them changes anything.
constexpr auto kMonitorMethods = std::to_array<std::string_view>(
    {"DescribeServer", "ListSources", "ListSubscriptions", "ListExtractors",
     "ListRequests", "ListLuws", "ListRecords"});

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

HttpResponse ErrorResponse(const absl::Status& error) {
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

// Only a monitor learns the cause, because it may name the database.
HttpResponse ReadinessResponse(const Service& service,
                               const HttpRequest& request) {
  const absl::Status readiness = service.readiness();
  if (readiness.ok()) {
    return {200, "ready\n"};
  }
  return {503, service.AuthenticateMonitor(request.authorization).ok()
                   ? fmt::format("not ready: {}\n", MessageOf(readiness))
                   : "not ready\n"};
}

// The page's files hold no data and need no token. The page asks for one.
HttpResponse FileResponse(const std::string& path) {
  if (const MonitorFile* file =
          FindMonitorFile(path == "/" ? "/index.html" : path)) {
    return {200, std::string(file->content), std::string(file->content_type)};
  }
  return {404, "not found; try /, /metrics, /healthz or /readyz\n"};
}

void ServeMetrics(const Service& service, const HttpRequest& request,
                  const HttpResponder& respond) {
  const auto caller = service.AuthenticateMonitor(request.authorization);
  if (!caller.ok()) {
    return respond(ErrorResponse(caller.status()));
  }
  service.threads().Post(Pool::kMonitor, [&service, caller, respond] {
    respond({200, RenderMetrics(service, **caller),
             "text/plain; version=0.0.4; charset=utf-8"});
  });
}

void ServeMonitorCall(Service& service, HttpRequest request,
                      const HttpResponder& respond) {
  const auto caller = service.AuthenticateMonitor(request.authorization);
  if (!caller.ok()) {
    return respond(ErrorResponse(caller.status()));
  }
  const auto* method = std::ranges::find(
      kMonitorMethods,
      std::string_view(request.path).substr(kCallPrefix.size()));
  if (method == kMonitorMethods.end()) {
    return respond(ErrorResponse(
        absl::NotFoundError("the monitor has no such call; it only reads")));
  }
  StartJsonCall(service, *method, std::move(request),
                [respond](absl::StatusOr<std::string> json) {
                  respond(json.ok() ? HttpResponse{200, *std::move(json),
                                                   "application/json"}
                                    : ErrorResponse(json.status()));
                });
}

void Dispatch(Service& service, HttpRequest request,
              const HttpResponder& respond) {
  const bool is_call = request.path.starts_with(kCallPrefix);
  if (request.method != (is_call ? "POST" : "GET")) {
    respond({.status = 405,
             .body = "this path does not take that method\n",
             .headers = {{"Allow", is_call ? "POST" : "GET, HEAD"}}});
  } else if (is_call) {
    ServeMonitorCall(service, std::move(request), respond);
  } else if (request.path == "/metrics") {
    ServeMetrics(service, request, respond);
  } else if (request.path == "/healthz") {
    respond({200, "ok\n"});
  } else if (request.path == "/readyz") {
    respond(ReadinessResponse(service, request));
  } else {
    respond(FileResponse(request.path));
  }
}

}  // namespace

HttpHandler HttpRoutes(Service& service) {
  return [&service](HttpRequest request, const HttpResponder& respond) {
    Dispatch(service, std::move(request), respond);
  };
}

}  // namespace deltaq::server
