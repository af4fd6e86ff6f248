#include "server/http/proto_json.h"

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "google/protobuf/util/json_util.h"

namespace deltaq::server {

absl::StatusOr<std::string> ToProtoJson(
    const google::protobuf::Message& message, JsonNames names) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = names == JsonNames::kAsInProto;
  std::string json;
  const auto written =
      google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!written.ok()) {
    return absl::InternalError(written.ToString());
  }
  return json;
}

absl::Status ParseProtoJson(const std::string& json,
                            google::protobuf::Message& message) {
  const auto parsed =
      google::protobuf::util::JsonStringToMessage(json, &message);
  if (parsed.ok()) {
    return absl::OkStatus();
  }
  const std::string cause(parsed.message());
  return Error(
      Reason::kInvalidArgument,
      fmt::format("the body is not a valid {} in JSON: {:.200}",
                  message.GetTypeName(), cause.substr(0, cause.find('\n'))));
}

}  // namespace deltaq::server
