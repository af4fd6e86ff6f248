#include "server/monitor/listings.h"

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "google/protobuf/util/json_util.h"
#include "server/access/permissions.h"

namespace deltaq::server {
namespace {

absl::Status FromJson(const std::string& json,
                      google::protobuf::Message& message) {
  const auto status =
      google::protobuf::util::JsonStringToMessage(json, &message);
  return status.ok() ? absl::OkStatus()
                     : Error(Reason::kInvalidArgument,
                             fmt::format("the body is no {} in JSON",
                                         message.GetTypeName()));
}

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  std::string json;
  const auto status =
      google::protobuf::util::MessageToJsonString(message, &json);
  if (!status.ok()) {
    return absl::InternalError(status.ToString());
  }
  return json;
}

absl::StatusOr<std::string> DescribeAsJson(const Monitored& monitored,
                                           const Caller& caller) {
  DQ_TRY(Authorize(caller, v1::DescribeServerRequest()));
  v1::DescribeServerResponse response = DescribeServer(monitored);
  Restrict(caller, response);
  return ToJson(response);
}

template <typename Request, typename Response>
absl::StatusOr<std::string> ListAsJson(
    Systems& systems, const Caller& caller, const std::string& json,
    absl::StatusOr<Response> (Engine::*list)(const Request&)) {
  Request request;
  DQ_TRY(FromJson(json, request));
  DQ_TRY(Authorize(caller, request));
  DQ_ASSIGN(const auto engine, systems.Find(request.system()));
  DQ_ASSIGN(Response response, std::invoke(list, *engine, request));
  if constexpr (requires { Restrict(caller, response); }) {
    Restrict(caller, response);
  }
  return ToJson(response);
}

}  // namespace

v1::DescribeServerResponse DescribeServer(const Monitored& monitored) {
  v1::DescribeServerResponse response;
  response.set_version(monitored.version);
  response.set_store(monitored.store_kind);
  for (const Systems::Server& server : monitored.systems->servers()) {
    auto& entry = *response.add_servers();
    entry.set_address(server.address);
    entry.mutable_systems()->Add(server.systems.begin(), server.systems.end());
  }
  const storage::Space space = monitored.store->space();
  if (space.used_bytes) {
    response.set_used_bytes(*space.used_bytes);
  }
  if (space.free_bytes) {
    response.set_free_bytes(*space.free_bytes);
  }
  response.set_full(space.level == storage::Space::Level::kFull);
  return response;
}

absl::StatusOr<std::string> CallAsJson(const Monitored& monitored,
                                       const Caller& caller,
                                       std::string_view method,
                                       const std::string& request) {
  const auto list = [&](auto member) {
    return ListAsJson(*monitored.systems, caller, request, member);
  };
  if (method == "DescribeServer") {
    return DescribeAsJson(monitored, caller);
  }
  if (method == "ListSources") {
    return list(&Engine::ListSources);
  }
  if (method == "ListSubscriptions") {
    return list(&Engine::ListSubscriptions);
  }
  if (method == "ListExtractors") {
    return list(&Engine::ListExtractors);
  }
  if (method == "ListRequests") {
    return list(&Engine::ListRequests);
  }
  if (method == "ListLuws") {
    return list(&Engine::ListLuws);
  }
  if (method == "ListRecords") {
    return list(&Engine::ListRecords);
  }
  return absl::NotFoundError("the monitor has no such call; it only reads");
}

}  // namespace deltaq::server
