// Defines DataSources and subscriptions, in the JSON form of their messages.

#include "deltaq/errors.h"
#include "server/http/gateway/json_routes.h"
#include "server/http/json_response.h"
#include "server/http/proto_json.h"

namespace deltaq::server {
namespace {

// The name may be left out of the body.
template <typename Definition>
absl::Status ReadDefinition(const GatewayRequest& call,
                            Definition& definition) {
  constexpr size_t kMaxDefinitionBytes = 1 << 20;
  DQ_TRY(call.query.AllowOnly({"system"}));
  DQ_ASSIGN(const std::string body,
            ReadWholeBody(call.exchange, kMaxDefinitionBytes));
  DQ_TRY(ParseProtoJson(body, definition));
  if (!definition.name().empty() && definition.name() != call.path[2]) {
    return Error(Reason::kInvalidArgument,
                 "the name in the body differs from the one in the path");
  }
  definition.set_name(call.path[2]);
  return absl::OkStatus();
}

}  // namespace

absl::Status GetSource(const GatewayRequest& call) {
  DQ_TRY(call.query.AllowOnly({"system"}));
  v1::DescribeSourceRequest request;
  request.set_system(call.query.Text("system"));
  request.set_source(call.path[2]);
  DQ_ASSIGN(const auto described, call.client.Ask<v1::DescribeSourceResponse>(
                                      "DescribeSource", request));
  DQ_ASSIGN(const std::string definition,
            ToProtoJson(described.source(), JsonNames::kAsInProto));
  call.exchange.Respond(JsonResponse(
      {{"definition", Json::parse(definition)}, {"head", described.head()}}));
  return absl::OkStatus();
}

absl::Status PutSource(const GatewayRequest& call) {
  v1::ApplySourceRequest request;
  request.set_system(call.query.Text("system"));
  DQ_TRY(ReadDefinition(call, *request.mutable_source()));
  DQ_ASSIGN(const auto applied,
            call.client.Ask<v1::ApplySourceResponse>("ApplySource", request));
  call.exchange.Respond(JsonResponse(
      {{"created",
        applied.outcome() == v1::ApplySourceResponse::OUTCOME_CREATED},
       {"altered",
        applied.outcome() == v1::ApplySourceResponse::OUTCOME_ALTERED}}));
  return absl::OkStatus();
}

absl::Status PutSubscription(const GatewayRequest& call) {
  v1::CreateSubscriptionRequest request;
  request.set_system(call.query.Text("system"));
  DQ_TRY(ReadDefinition(call, *request.mutable_subscription()));
  DQ_ASSIGN(const auto made, call.client.Ask<v1::CreateSubscriptionResponse>(
                                 "CreateSubscription", request));
  call.exchange.Respond(JsonResponse({{"created", made.created()}}));
  return absl::OkStatus();
}

}  // namespace deltaq::server
