#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "google/protobuf/descriptor.h"
#include "grpcpp/support/byte_buffer.h"

namespace deltaq::server {

struct ParseLimits {
  // A message that passes both of these is refused.
  size_t bytes = 0;
  size_t values = 0;
};

struct ParsedSize {
  // What parsing takes beyond the message's own size.
  size_t added_bytes = 0;
  bool has_unknown_fields = false;
};

// Parsed, a message of empty values takes 60 times its size. So this looks at a
// message first, and refuses one that is malformed or beyond the limits.
absl::StatusOr<ParsedSize> MeasureParsedSize(
    grpc::ByteBuffer& message, const google::protobuf::Descriptor& type,
    const ParseLimits& limits);

absl::Status MalformedMessage(const google::protobuf::Descriptor& type);

}  // namespace deltaq::server
