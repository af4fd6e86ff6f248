#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/try.h"
#include "server/http/exchange.h"
#include "server/service/call_stream.h"
#include "server/service/service.h"

namespace deltaq::server {

// Makes the calls that one HTTP request needs, with that request's token. They
// go to this server or, in a cluster, to the owner of their source system. Its
// methods block. Not thread-safe.
class ServiceClient {
 public:
  using Message = google::protobuf::Message;

  // REQUIRES: the first three outlive the client and its streams.
  ServiceClient(Service& service, Peers& peers, HttpExchange& exchange,
                Call::Kind kind, std::string authorization);
  ServiceClient(const ServiceClient&) = delete;
  ServiceClient& operator=(const ServiceClient&) = delete;

  // Sends a call's only request, and reads its first response. The result has
  // any further ones. Follows the owner, and waits briefly while there is none.
  absl::StatusOr<std::unique_ptr<CallStream>> Begin(std::string_view method,
                                                    const Message& request,
                                                    Message& response);

  // Makes a call with one request and one response.
  template <typename Response>
  absl::StatusOr<Response> Ask(std::string_view method,
                               const Message& request) {
    Response response;
    DQ_TRY(Begin(method, request, response).status());
    return response;
  }

  // Starts a call at the server that answered the last one.
  std::unique_ptr<CallStream> Start(std::string_view method);

  // Counts memory against the budget of reads or of uploads. Waits for some
  // seconds if there is no room.
  absl::StatusOr<ByteBudget::Lease> Reserve(Quota quota, size_t bytes);

 private:
  Service& service_;
  Peers& peers_;
  const Call::Kind kind_;
  const CallStream::Origin origin_;
  // Empty for this server.
  std::string owner_;
};

}  // namespace deltaq::server
