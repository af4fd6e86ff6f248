#include "server/http/exchange.h"

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server {

absl::StatusOr<std::string> ReadWholeBody(HttpExchange& exchange,
                                          size_t max_bytes) {
  std::string body;
  while (body.size() <= max_bytes) {
    DQ_ASSIGN(const std::string_view piece, exchange.ReadBody());
    if (piece.empty()) {
      return body;
    }
    body += piece;
  }
  return Error(Reason::kLimitExceeded,
               fmt::format("the body exceeds {} bytes", max_bytes));
}

unsigned HttpStatusOf(const absl::Status& error) {
  using enum absl::StatusCode;
  switch (error.code()) {
    case kInvalidArgument:
      return 400;
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kAlreadyExists:
    case kFailedPrecondition:
    case kAborted:
      return 409;
    case kOutOfRange:
      return 410;
    case kUnavailable:
    case kResourceExhausted:
      return 503;
    default:
      return 500;
  }
}

}  // namespace deltaq::server
