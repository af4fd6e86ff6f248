#include "server/http/odata/service.h"

#include <utility>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"
#include "server/access/odata_subscriptions.h"
#include "server/http/odata/edm.h"
#include "server/http/request_reader.h"

namespace deltaq::server::odata {
namespace {

constexpr std::string_view kServiceSuffix = "_SRV";

absl::StatusOr<v1::SourceStatus> FindSource(const GatewayRequest& call,
                                            const std::string& system,
                                            const std::string& name) {
  v1::ListSourcesRequest request;
  request.set_system(system);
  request.set_source(name);
  DQ_ASSIGN(auto found,
            call.client.Ask<v1::ListSourcesResponse>("ListSources", request));
  return std::move(*found.mutable_sources(0));
}

absl::StatusOr<v1::SourceStatus> FindSourceInAnyCase(const GatewayRequest& call,
                                                     const std::string& system,
                                                     const std::string& name) {
  absl::StatusOr<v1::SourceStatus> exact =
      call.caller.sources.Covers(name) ? FindSource(call, system, name)
                                       : Error(Reason::kUnknownSource, "");
  if (ReasonOf(exact.status()) != Reason::kUnknownSource) {
    return exact;
  }
  DQ_ASSIGN(std::vector<v1::DataSource> alike, ListSources(call, system));
  std::erase_if(alike, [&](const v1::DataSource& source) {
    return !text::IsOneOf(source.name(), {name});
  });
  if (alike.size() > 1) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format(
            "both {} and {} exist; write the name in its own letter case",
            ServiceName(alike[0].name()), ServiceName(alike[1].name())));
  }
  return FindSource(call, system, alike.empty() ? name : alike[0].name());
}

}  // namespace

absl::StatusOr<DataService> DataService::Find(const GatewayRequest& call,
                                              const std::string& system,
                                              std::string_view name) {
  const size_t suffix = name.size() - kServiceSuffix.size();
  if (name.size() <= kServiceSuffix.size() ||
      !text::IsOneOf(name.substr(suffix), {kServiceSuffix})) {
    return Error(Reason::kUnknownSource,
                 "the name of a service is that of its DataSource, and _SRV");
  }
  DataService service = {call, system};
  DQ_ASSIGN(
      service.status,
      FindSourceInAnyCase(call, system, Unescaped(name.substr(0, suffix))));
  DQ_ASSIGN(service.schema, SchemaOf(service.source().fields()));
  const std::string& source = service.source().name();
  service.root = ServiceUrl(call, system, source) + "/";
  service.entity_set = EntitySetName(source);
  service.subscription = ODataSubscriptionName(call.caller, call.user, source);
  service.full_subscription = service.subscription + "-full";
  return service;
}

std::string ServiceName(std::string_view source) {
  return Escaped(source).append(kServiceSuffix);
}

std::string EntitySetName(std::string_view source) {
  return "EntityOf" + Escaped(source);
}

std::string ServiceUrl(const GatewayRequest& call, const std::string& system,
                       std::string_view source) {
  const HttpRequest& request = call.exchange.request();
  const bool is_https =
      request.over_tls || request.Header("x-forwarded-proto") == "https";
  const std::string_view host = request.Header("host");
  return fmt::format(
      "{}/sap/opu/odata/sap/{}{}",
      host.empty() ? "" : fmt::format("http{}://{}", is_https ? "s" : "", host),
      ServiceName(source),
      system.empty() ? "" : ";o=" + PercentEncoded(system));
}

absl::StatusOr<std::vector<v1::DataSource>> ListSources(
    const GatewayRequest& call, const std::string& system) {
  v1::ListSourcesRequest request;
  request.set_system(system);
  request.set_omit_fields(true);
  request.set_page_size(1000);
  std::vector<v1::DataSource> sources;
  do {
    DQ_ASSIGN(const auto page,
              call.client.Ask<v1::ListSourcesResponse>("ListSources", request));
    for (const v1::SourceStatus& status : page.sources()) {
      sources.push_back(status.source());
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return sources;
}

absl::Status RespondWith(const GatewayRequest& call, const Json& data) {
  HttpResponse response = JsonResponse({{"d", data}});
  response.headers.emplace_back("DataServiceVersion", "2.0");
  call.exchange.Respond(std::move(response));
  return absl::OkStatus();
}

}  // namespace deltaq::server::odata
