#pragma once

// Protobuf's JSON form, whose 64-bit numbers are strings and so stay exact in a
// browser.

#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace deltaq::server {

enum class JsonNames : uint8_t { kCamelCase, kAsInProto };

absl::StatusOr<std::string> ToProtoJson(
    const google::protobuf::Message& message, JsonNames names);

// Takes either kind of name, and refuses an unknown one.
absl::Status ParseProtoJson(const std::string& json,
                            google::protobuf::Message& message);

}  // namespace deltaq::server
