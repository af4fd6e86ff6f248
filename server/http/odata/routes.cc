#include "server/http/odata/routes.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_replace.h"
#include "fmt/format.h"
#include "model/text/strings.h"
#include "server/access/permissions.h"
#include "server/http/odata/catalog.h"
#include "server/http/odata/edm.h"
#include "server/http/odata/entity_set.h"
#include "server/http/odata/links.h"
#include "server/http/odata/metadata.h"
#include "server/http/odata/tracking.h"

namespace deltaq::server::odata {
namespace {

// An option that went unheeded could make a client take some records for
// others. Parameters without a dollar sign, such as sap-client, mean nothing
// here.
absl::Status CheckOptions(const Query& query, bool is_catalog) {
  for (const auto& [name, value] : query.parameters()) {
    const bool is_known =
        (!name.starts_with('$') && !name.starts_with('!')) ||
        name == "$select" || name == "$filter" || name == "$top" ||
        name == "$skip" || name == "$skiptoken" || name == "!deltatoken" ||
        (name == "$inlinecount" && (value == "allpages" || value == "none")) ||
        (name == "$format" &&
         text::IsOneOf(value, {"json", "application/json"})) ||
        (name == "$expand" && is_catalog && value == "EntitySets");
    if (!is_known || query.Find(name) != value) {
      return Error(
          Reason::kInvalidArgument,
          fmt::format("the service cannot follow {}; it answers in JSON, in "
                      "the queue's order, and takes each option once",
                      text::Excerpt(fmt::format("{}={}", name, value))));
    }
  }
  return absl::OkStatus();
}

absl::Status ServeDeltaLinks(const DataService& service) {
  for (const char* option : {"$filter", "$top", "$skip"}) {
    if (service.call.query.Find(option)) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("this list takes no {}", option));
    }
  }
  DQ_ASSIGN(const auto served, ListServedRequests(service));
  Json results = Json::array();
  for (const v1::Request& request : served) {
    const std::string token = DeltaTokenOf(request.id());
    const std::string changes =
        fmt::format("{}DeltaLinksOf{}('{}')/ChangesAfter", service.root,
                    service.entity_set, token);
    results.push_back(
        {{"DeltaToken", token},
         {"CreatedAt", fmt::format("/Date({})/", request.id() / 1000)},
         {"IsInitialLoad", !request.has_start()},
         {"ChangesAfter", {{"__deferred", {{"uri", changes}}}}}});
  }
  return RespondWith(service.call, {{"results", results}});
}

absl::Status ServeFlag(const DataService& service, const std::string& function,
                       const std::string& flag,
                       const absl::StatusOr<bool>& value) {
  DQ_TRY(value.status());
  return RespondWith(service.call,
                     {{function + service.entity_set, {{flag, *value}}}});
}

absl::StatusOr<bool> IsSubscribed(const DataService& service) {
  DQ_ASSIGN(const auto served, ListServedRequests(service));
  return !served.empty();
}

// A resource is named, as in DeltaLinksOfE('T')/ChangesAfter, by a name,
// perhaps a key, and perhaps a further segment.
struct Resource {
  explicit Resource(std::span<const std::string> path)
      : name(path[0].substr(0, path[0].find('('))),
        key(path[0].substr(name.size())),
        rest(fmt::format("{}", fmt::join(path.subspan(1), "/"))) {
    key = key == "()" ? "" : key;
  }

  std::string name;
  std::string key;
  std::string rest;
};

absl::Status ServeResource(const DataService& service,
                           const Resource& resource) {
  const std::optional<std::string> token =
      service.call.query.Find("!deltatoken");
  const auto is_named = [&](const std::string& prefix) {
    return text::IsOneOf(Unescaped(resource.name),
                         {prefix + Unescaped(service.entity_set)});
  };
  const auto is = [&](const std::string& prefix, std::string_view rest = "") {
    return is_named(prefix) && resource.key.empty() && resource.rest == rest;
  };
  if (is("")) {
    return ServeEntitySet(service, token);
  }
  if (is("", "$count") && !token) {
    return ServeCount(service);
  }
  if (is("DeltaLinksOf")) {
    return ServeDeltaLinks(service);
  }
  if (std::string_view key = resource.key;
      is_named("DeltaLinksOf") && resource.rest == "ChangesAfter" &&
      text::Consume(key, "(") && text::ConsumeLast(key, ")")) {
    text::Consume(key, "DeltaToken=");
    return ServeEntitySet(service, std::string(key));
  }
  if (is("SubscribedTo")) {
    return ServeFlag(service, "SubscribedTo", "SubscribedFlag",
                     IsSubscribed(service));
  }
  if (is("TerminateDeltasFor")) {
    return ServeFlag(service, "TerminateDeltasFor", "ResultFlag",
                     Terminate(service));
  }
  return absl::NotFoundError(
      fmt::format("the service has no such resource; its entity set is {}",
                  service.entity_set));
}

// Splits a segment such as ORDERS_SRV;v=1;o=erp into the service's name and the
// source system. SAP calls the latter the origin.
std::pair<std::string, std::string> NameAndSystemOf(
    const std::string& segment) {
  std::string system;
  for (std::string_view parameter : text::SplitAt(segment, ';')) {
    if (text::Consume(parameter, "o=")) {
      system = parameter;
    }
  }
  return {segment.substr(0, segment.find(';')), system};
}

// Whether the client's only way forward is a new init.
bool IsGone(Reason reason) {
  using enum Reason;
  return reason == kUnknownSubscription || reason == kUnknownRequest ||
         reason == kCheckpointConflict || reason == kNeedsInit ||
         reason == kCutOff || reason == kPurged ||
         reason == kSubscriptionChanged;
}

// One client reloads everything if an error holds either word in any letter
// case, so they are left to the errors that call for it.
std::string WithoutReloadWords(std::string_view message) {
  std::string cleaned =
      absl::StrReplaceAll(std::string(message), {{"deltaq", "the queue"}});
  for (const auto& [word, other] :
       {std::pair<std::string_view, std::string_view>("token", "credential"),
        {"delta", "change"}}) {
    for (size_t at = 0; at < cleaned.size(); ++at) {
      if (text::IsOneOf(std::string_view(cleaned).substr(at, word.size()),
                        {word})) {
        cleaned.replace(at, word.size(), other);
      }
    }
  }
  return cleaned;
}

HttpResponse ErrorBody(unsigned status, Reason reason,
                       const std::string& message) {
  return JsonResponse({{"error",
                        {{"code", ReasonName(reason)},
                         {"message", {{"lang", "en"}, {"value", message}}}}}},
                      status);
}

}  // namespace

absl::Status Serve(const GatewayRequest& call) {
  DQ_TRY(RequireRole(call.caller, {Role::kOData}));
  const std::span<const std::string> path = call.path;
  const bool is_odata = path.size() >= 5 && text::IsOneOf(path[1], {"opu"}) &&
                        text::IsOneOf(path[2], {"odata"});
  const auto [name, system] = NameAndSystemOf(is_odata ? path[4] : "");
  const bool is_catalog = is_odata && text::IsOneOf(path[3], {"iwfnd"}) &&
                          text::IsOneOf(name, {"catalogservice"});
  if (!is_catalog && !(is_odata && text::IsOneOf(path[3], {"sap"}))) {
    return absl::NotFoundError(
        "a service's root is /sap/opu/odata/sap/NAME_SRV/");
  }
  const bool is_metadata = path.size() == 6 && path[5] == "$metadata";
  // An answer without its body would count as served.
  const bool takes_head = is_catalog || is_metadata || path.size() == 5;
  if (const std::string& method = call.exchange.request().method;
      method != "GET" && (method != "HEAD" || !takes_head)) {
    HttpResponse refusal = ErrorBody(405, Reason::kInvalidArgument,
                                     "this resource takes only GET");
    refusal.headers.emplace_back("Allow", "GET");
    call.exchange.Respond(std::move(refusal));
    return absl::OkStatus();
  }
  DQ_TRY(is_metadata ? absl::OkStatus() : CheckOptions(call.query, is_catalog));
  if (is_catalog) {
    return ServeCatalog(call, system, path.subspan(5));
  }
  DQ_ASSIGN(const DataService service, DataService::Find(call, system, name));
  if (is_metadata) {
    call.exchange.Respond({200,
                           MetadataOf(service.source(), *service.schema),
                           "application/xml; charset=utf-8",
                           {{"DataServiceVersion", "2.0"}}});
    return absl::OkStatus();
  }
  if (path.size() == 5) {
    return RespondWith(
        call,
        {{"EntitySets", Json::array({service.entity_set,
                                     "DeltaLinksOf" + service.entity_set})}});
  }
  return ServeResource(service, Resource(path.subspan(5)));
}

HttpResponse ErrorResponse(const absl::Status& error) {
  const Reason reason = ReasonOf(error);
  if (IsGone(reason)) {
    return ErrorBody(
        410, reason,
        fmt::format("the delta token or page link has expired, so start "
                    "again with an init or a full extraction. The cause: {}",
                    MessageOf(error)));
  }
  // These pass once another request of the same user has ended, or a snapshot
  // has come.
  const bool passes = absl::IsAborted(error) ||
                      reason == Reason::kRequestOpen ||
                      reason == Reason::kAwaitsSetup;
  const unsigned status = passes ? 503 : HttpStatusOf(error);
  return ErrorBody(status == 409 ? 400 : status, reason,
                   WithoutReloadWords(MessageOf(error)));
}

}  // namespace deltaq::server::odata
