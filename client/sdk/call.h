#pragma once

// Unary calls, with their deadline and retries.

#include <chrono>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/try.h"
#include "client/sdk/server_pool.h"

namespace deltaq {

enum class CallLength : uint8_t {
  // ClientOptions::timeout limits each attempt.
  kBrief,
  // The time grows with the data, so there is no deadline. Keepalive pings
  // detect a dead server.
  kLong,
};

using Attempt = std::function<grpc::Status(Endpoint&, grpc::ClientContext&)>;

// Runs `attempt` until it succeeds, or until Retry gives up.
absl::Status CallUntilAnswered(ServerPool& pool, CallLength length,
                               const std::stop_token& stop,
                               const Attempt& attempt);

std::chrono::system_clock::time_point DeadlineIn(absl::Duration duration);

// Protobuf would send a string that is not UTF-8, and the server could then not
// read the message at all. These refuse it, naming the field.
absl::Status CheckUtf8(std::string_view field, std::string_view text);
absl::Status CheckUtf8(const google::protobuf::Message& message);

// Makes a unary call with retries, after setting the request's source system.
template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(ServerPool& pool,
                              grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                           const Request&,
                                                           Response*),
                              Request& request,
                              CallLength length = CallLength::kBrief) {
  if constexpr (requires { request.system(); }) {
    request.set_system(pool.options().system);
  }
  DQ_TRY(CheckUtf8(request));
  Response response;
  DQ_TRY(CallUntilAnswered(
      pool, length, {}, [&](Endpoint& endpoint, grpc::ClientContext& context) {
        return (endpoint.stub<Stub>().*method)(&context, request, &response);
      }));
  return response;
}

}  // namespace deltaq
