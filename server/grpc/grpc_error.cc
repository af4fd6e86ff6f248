#include "server/grpc/grpc_error.h"

#include <string>

#include "base/wire_error.h"
#include "deltaq/errors.h"

namespace deltaq::server {
namespace {

// The message travels twice: percent-encoded, which can triple it, and in the
// details, which grow by a third.
constexpr size_t kMaxErrorBytes = 1200;
constexpr size_t kMaxErrorNameBytes = 300;

// Cuts the middle out of long UTF-8 text. An error begins with its place and
// ends with its advice; what is long is the input that it quotes.
std::string Abridged(const std::string& text, size_t max_bytes) {
  if (text.size() <= max_bytes) {
    return text;
  }
  const auto character_at = [&](size_t index) {
    while (index > 0 && (text[index] & 0xC0) == 0x80) {
      --index;
    }
    return index;
  };
  return text.substr(0, character_at(max_bytes / 2)) + "..." +
         text.substr(character_at(text.size() - max_bytes / 2));
}

}  // namespace

grpc::Status ToGrpcStatus(const absl::Status& status,
                          grpc::ServerContextBase& context) {
  if (status.ok()) {
    return grpc::Status::OK;
  }
  v1::Error error = ToWire(status);
  error.set_reason(std::string(ReasonName(ReasonOf(status))));
  error.set_message(Abridged(error.message(), kMaxErrorBytes));
  error.set_source(Abridged(error.source(), kMaxErrorNameBytes));
  error.set_field(Abridged(error.field(), kMaxErrorNameBytes));
  context.AddTrailingMetadata("deltaq-error-bin", error.SerializeAsString());
  context.AddTrailingMetadata("deltaq-reason", error.reason());
  if (!error.owner().empty()) {
    context.AddTrailingMetadata("deltaq-owner", error.owner());
  }
  return {static_cast<grpc::StatusCode>(error.code()), error.message()};
}

}  // namespace deltaq::server
