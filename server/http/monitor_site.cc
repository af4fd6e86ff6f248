#include "server/http/monitor_site.h"

#include <algorithm>
#include <array>
#include <future>
#include <memory>
#include <utility>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/http/metrics.h"
#include "server/http/monitor_files.h"
#include "server/http/proto_json.h"
#include "server/http/service_client.h"

namespace deltaq::server {
namespace {

constexpr std::string_view kCallPrefix = "/api/";

// The methods that the web monitor may call. None of them changes anything.
constexpr auto kMonitorMethods = std::to_array<std::string_view>(
    {"DescribeServer", "ListSources", "ListSubscriptions", "ListExtractors",
     "ListRequests", "ListLuws", "ListRecords"});

constexpr size_t kMaxCallBytes = 64 << 10;

HttpResponse ErrorResponse(const absl::Status& error) {
  const unsigned status = HttpStatusOf(error);
  HttpResponse response = {
      .status = status == 409 || status == 410 ? 400 : status,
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
  return {503, service.AuthenticateMonitor(request.Header("authorization")).ok()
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

// The monitor's few threads bound the work that scrapes cause.
HttpResponse MetricsResponse(const Service& service,
                             const HttpRequest& request) {
  const auto caller =
      service.AuthenticateMonitor(request.Header("authorization"));
  if (!caller.ok()) {
    return ErrorResponse(caller.status());
  }
  const auto text = std::make_shared<std::promise<std::string>>();
  std::future<std::string> rendered = text->get_future();
  service.threads().Post(Pool::kMonitor, [&service, caller, text] {
    text->set_value(RenderMetrics(service, **caller));
  });
  return {200, rendered.get(), "text/plain; version=0.0.4; charset=utf-8"};
}

std::unique_ptr<google::protobuf::Message> NewMessage(
    const google::protobuf::Descriptor* type) {
  return std::unique_ptr<google::protobuf::Message>(
      google::protobuf::MessageFactory::generated_factory()
          ->GetPrototype(type)
          ->New());
}

absl::StatusOr<HttpResponse> CallResponse(Service& service, Peers& peers,
                                          HttpExchange& exchange) {
  const std::string authorization(exchange.request().Header("authorization"));
  DQ_TRY(service.AuthenticateMonitor(authorization).status());
  const std::string name = exchange.request().path.substr(kCallPrefix.size());
  if (std::ranges::find(kMonitorMethods, name) == kMonitorMethods.end()) {
    return absl::NotFoundError("the monitor has no such call; it only reads");
  }
  const absl::StatusOr<std::string> body =
      ReadWholeBody(exchange, kMaxCallBytes);
  if (ReasonOf(body.status()) == Reason::kLimitExceeded) {
    return HttpResponse{413, fmt::format("{}\n", MessageOf(body.status()))};
  }
  DQ_TRY(body.status());
  const auto* method =
      v1::PurgeRequest::descriptor()->file()->service(0)->FindMethodByName(
          name);
  const auto request = NewMessage(method->input_type());
  const auto response = NewMessage(method->output_type());
  // A request without fields needs no body.
  if (method->input_type()->field_count() != 0) {
    DQ_TRY(ParseProtoJson(*body, *request));
  }
  ServiceClient client(service, peers, exchange, Call::Kind::kMonitor,
                       authorization);
  DQ_TRY(client.Begin(name, *request, *response).status());
  DQ_ASSIGN(std::string json, ToProtoJson(*response, JsonNames::kCamelCase));
  return HttpResponse{200, std::move(json), "application/json"};
}

HttpResponse ResponseTo(Service& service, Peers& peers,
                        HttpExchange& exchange) {
  const HttpRequest& request = exchange.request();
  const bool is_call = request.path.starts_with(kCallPrefix);
  if (is_call ? request.method != "POST"
              : request.method != "GET" && request.method != "HEAD") {
    return {.status = 405,
            .body = "this path does not take that method\n",
            .headers = {{"Allow", is_call ? "POST" : "GET, HEAD"}}};
  }
  if (is_call) {
    absl::StatusOr<HttpResponse> response =
        CallResponse(service, peers, exchange);
    return response.ok() ? *std::move(response)
                         : ErrorResponse(response.status());
  }
  if (request.path == "/metrics") {
    return MetricsResponse(service, request);
  }
  if (request.path == "/healthz") {
    return {200, "ok\n"};
  }
  return request.path == "/readyz" ? ReadinessResponse(service, request)
                                   : FileResponse(request.path);
}

}  // namespace

HttpSite MonitorSite(Service& service, Peers& peers) {
  return {.handle =
              [&service, &peers](HttpExchange& exchange) {
                exchange.Respond(ResponseTo(service, peers, exchange));
              },
          .refuse =
              [](unsigned status, std::string_view message) {
                return HttpResponse{status, fmt::format("{}\n", message)};
              },
          .max_connections = 256,
          .patience = std::chrono::seconds(30)};
}

}  // namespace deltaq::server
