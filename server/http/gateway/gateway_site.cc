#include "server/http/gateway/gateway_site.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"
#include "server/http/gateway/json_routes.h"
#include "server/http/odata/routes.h"

namespace deltaq::server {
namespace {

// Any page can make its browser send a request here, with the passwords that
// the browser remembers, and in OData even a GET changes something. Over plain
// HTTP a browser may not say where a request comes from, but it does name its
// engine.
bool MayComeFromWebPage(const HttpRequest& request) {
  if (request.headers.contains("origin")) {
    return true;
  }
  if (const auto site = request.Header("sec-fetch-site"); !site.empty()) {
    return site != "none";
  }
  const std::string_view agent = request.Header("user-agent");
  return agent.find("AppleWebKit/") != std::string_view::npos ||
         agent.find("Gecko/") != std::string_view::npos;
}

struct Credentials {
  // As the service expects it.
  std::string authorization;
  std::string user;
};

// Some of SAP's libraries send their password once, with a request for a CSRF
// token, and rely on a session cookie from then on. Ours holds what they sent,
// so that any server can check it. No browser gets one, as none asks in that
// way.
constexpr std::string_view kSessionCookie = "deltaq_session=";

void StartSessionIfAsked(HttpExchange& exchange) {
  const HttpRequest& request = exchange.request();
  const std::string authorization(request.Header("authorization"));
  if (!authorization.empty() &&
      text::IsOneOf(request.Header("x-csrf-token"), {"fetch"})) {
    exchange.AddHeader(
        "Set-Cookie",
        fmt::format("{}{}; Path=/sap/; HttpOnly; SameSite=Strict{}",
                    kSessionCookie, absl::WebSafeBase64Escape(authorization),
                    request.over_tls ? "; Secure" : ""));
  }
}

std::string AuthorizationOf(const HttpRequest& request) {
  std::string authorization(request.Header("authorization"));
  for (const std::string_view cookie :
       text::SplitAt(request.Header("cookie"), ';')) {
    if (std::string_view value = text::Trim(cookie);
        authorization.empty() && text::Consume(value, kSessionCookie)) {
      absl::WebSafeBase64Unescape(std::string(value), &authorization);
    }
  }
  return authorization;
}

// Basic authentication carries the token as its password.
absl::StatusOr<Credentials> CredentialsOf(const HttpRequest& request) {
  const std::string header = AuthorizationOf(request);
  Credentials credentials = {header};
  if (absl::StartsWithIgnoreCase(header, "Basic ")) {
    std::string pair;
    if (!absl::Base64Unescape(header.substr(6), &pair) ||
        pair.find(':') == std::string::npos) {
      return Error(Reason::kUnauthenticated,
                   "Basic authentication needs USER:PASSWORD in Base64");
    }
    const size_t colon = pair.find(':');
    credentials = {"Bearer " + pair.substr(colon + 1), pair.substr(0, colon)};
  }
  // No token has other characters, and gRPC could not pass them on.
  if (!std::ranges::all_of(credentials.authorization, absl::ascii_isprint)) {
    credentials.authorization.clear();
  }
  return credentials;
}

absl::Status ServeRequest(Service& service, Peers& peers,
                          HttpExchange& exchange, bool is_odata) {
  const HttpRequest& request = exchange.request();
  if (MayComeFromWebPage(request)) {
    return Error(
        Reason::kForbidden,
        "this request may come from a web page, and the gateway serves "
        "only programs; send it with no Origin header and no browser's "
        "User-Agent");
  }
  DQ_ASSIGN(Credentials credentials, CredentialsOf(request));
  DQ_ASSIGN(const Caller* caller, service.AuthenticateClient(
                                      credentials.authorization, request.peer));
  StartSessionIfAsked(exchange);
  DQ_ASSIGN(std::vector<std::string> path, SplitPath(request.path));
  DQ_ASSIGN(Query query, Query::Parse(request.query));
  ServiceClient client(service, peers, exchange, Call::Kind::kClient,
                       std::move(credentials.authorization));
  const GatewayRequest call = {exchange,        client,
                               *caller,         std::move(credentials.user),
                               std::move(path), std::move(query)};
  return is_odata ? odata::Serve(call) : ServeJsonRoute(call);
}

void Handle(Service& service, Peers& peers, HttpExchange& exchange) {
  const bool is_odata =
      absl::StartsWithIgnoreCase(exchange.request().path, "/sap/");
  const absl::Status status = ServeRequest(service, peers, exchange, is_odata);
  if (status.ok() || exchange.has_begun_response()) {
    return;
  }
  HttpResponse response = is_odata ? odata::ErrorResponse(status)
                                   : JsonError(HttpStatusOf(status), status);
  if (response.status == 401) {
    response.headers.emplace_back("WWW-Authenticate", R"(Basic realm="queue")");
  } else if (response.status == 503) {
    response.headers.emplace_back("Retry-After", "1");
  }
  exchange.Respond(std::move(response));
}

}  // namespace

HttpSite GatewaySite(Service& service, Peers& peers) {
  return {.handle =
              [&service, &peers](HttpExchange& exchange) {
                Handle(service, peers, exchange);
              },
          .refuse =
              [](unsigned status, std::string_view message) {
                return JsonError(status,
                                 Error(status == 503 ? Reason::kOverloaded
                                                     : Reason::kInvalidArgument,
                                       message));
              },
          .max_connections = 1024,
          .patience = std::chrono::minutes(5)};
}

}  // namespace deltaq::server
