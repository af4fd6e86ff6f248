#include "server/http/gateway/json_routes.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/utf8.h"
#include "deltaq/errors.h"
#include "files/bad_rows.h"
#include "files/file_place.h"
#include "fmt/format.h"
#include "model/text/strings.h"
#include "server/http/json_response.h"

namespace deltaq::server {
namespace {

absl::Status GetOpenApi(const GatewayRequest& call) {
  call.exchange.Respond({200,
#include "server/http/gateway/openapi.inc"
                         , kJsonType});
  return absl::OkStatus();
}

struct JsonRoute {
  std::string_view method;
  // A star stands for any segment.
  std::string_view path;
  absl::Status (*serve)(const GatewayRequest&);
};

// clang-format off
constexpr auto kJsonRoutes = std::to_array<JsonRoute>({
    {"GET",  "/v1/openapi.json",                           GetOpenApi},
    {"GET",  "/v1/sources/*",                              GetSource},
    {"PUT",  "/v1/sources/*",                              PutSource},
    {"POST", "/v1/sources/*/records",                      PostRecords},
    {"GET",  "/v1/subscriptions/*",                        GetSubscription},
    {"PUT",  "/v1/subscriptions/*",                        PutSubscription},
    {"POST", "/v1/subscriptions/*/reset",                  PostReset},
    {"POST", "/v1/subscriptions/*/requests",               PostRequest},
    {"GET",  "/v1/subscriptions/*/requests/*/records",     GetRecords},
    {"POST", "/v1/subscriptions/*/requests/*/acknowledge", PostAcknowledge},
    {"POST", "/v1/subscriptions/*/requests/*/fail",        PostFail},
});
// clang-format on

bool HasPath(const JsonRoute& route, const std::vector<std::string>& path) {
  return std::ranges::equal(
      text::SplitAt(route.path, '/'), path,
      [](std::string_view wanted, std::string_view given) {
        return wanted == "*" || wanted == given;
      });
}

// Options in a body would go unheeded. Some clients send {} for no body.
absl::Status CheckHasNoBody(HttpExchange& exchange) {
  const absl::StatusOr<std::string> body = ReadWholeBody(exchange, 2);
  return body.ok() && (body->empty() || *body == "{}")
             ? absl::OkStatus()
             : Error(Reason::kInvalidArgument,
                     "this route takes no body; give its options in the query");
}

}  // namespace

absl::Status ServeJsonRoute(const GatewayRequest& call) {
  std::vector<std::string_view> methods;
  for (const JsonRoute& route : kJsonRoutes) {
    if (!HasPath(route, call.path)) {
      continue;
    }
    if (route.method == call.exchange.request().method) {
      DQ_TRY(route.method == "PUT" || route.serve == PostRecords
                 ? absl::OkStatus()
                 : CheckHasNoBody(call.exchange));
      return route.serve(call);
    }
    methods.push_back(route.method);
  }
  const std::string allowed = fmt::format("{}", fmt::join(methods, ", "));
  HttpResponse response = JsonError(
      methods.empty() ? 404 : 405,
      Error(Reason::kInvalidArgument,
            methods.empty()
                ? "there is no such route; /v1/openapi.json lists them"
                : "this route takes only " + allowed));
  if (!methods.empty()) {
    response.headers.emplace_back("Allow", allowed);
  }
  call.exchange.Respond(std::move(response));
  return absl::OkStatus();
}

HttpResponse JsonError(unsigned status, const absl::Status& error) {
  Json members = {{"reason", ReasonName(ReasonOf(error))},
                  {"message", MessageOf(error)}};
  if (const auto place = PlaceOf(error)) {
    members["record"] = place->record;
  }
  if (const auto place = files::FilePlaceOf(error)) {
    members["line"] = place->line;
    if (!place->field.empty()) {
      members["field"] = place->field;
    }
  }
  if (const auto further = files::FurtherProblemsOf(error); !further.empty()) {
    members["further_problems"] = further;
  }
  return JsonResponse({{"error", members}}, status);
}

absl::StatusOr<std::string> IdempotencyKeyOf(const HttpRequest& request) {
  std::string_view key = request.Header("idempotency-key");
  if (key.size() >= 2 && key.starts_with('"') && key.ends_with('"')) {
    key = key.substr(1, key.size() - 2);
  }
  // An unset variable in a script must not switch deduplication off.
  if (request.headers.contains("idempotency-key") &&
      (key.empty() || !utf8::IsValid(key))) {
    return Error(Reason::kInvalidArgument,
                 "the Idempotency-Key is empty, or is not UTF-8");
  }
  return std::string(key);
}

}  // namespace deltaq::server
