#pragma once

// Unary calls, with their deadline and retries.

#include <chrono>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/try.h"
#include "client/sdk/connection.h"

namespace deltaq {

enum class Work : uint8_t {
  // Bound by ClientOptions::timeout.
  kBrief,
  // It grows with the data. Only the pings watch over it.
  kLong,
};

using Try = std::function<grpc::Status(Endpoint&, grpc::ClientContext&)>;

absl::Status CallUntilAnswered(Connection& connection, Work work,
                               const std::stop_token& stop, const Try& attempt);

std::chrono::system_clock::time_point DeadlineIn(absl::Duration duration);

// Protobuf would send a string that is not UTF-8, and the server could then not
// read the message at all. These refuse it, naming the field.
absl::Status CheckUtf8(std::string_view field, std::string_view text);
absl::Status CheckUtf8(const google::protobuf::Message& message);

// Fills in the source system.
template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(Connection& connection,
                              grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                           const Request&,
                                                           Response*),
                              Request& request, Work work = Work::kBrief) {
  if constexpr (requires { request.system(); }) {
    request.set_system(connection.options().system);
  }
  DQ_TRY(CheckUtf8(request));
  Response response;
  DQ_TRY(CallUntilAnswered(
      connection, work, {},
      [&](Endpoint& endpoint, grpc::ClientContext& context) {
        return (endpoint.stub<Stub>().*method)(&context, request, &response);
      }));
  return response;
}

}  // namespace deltaq
