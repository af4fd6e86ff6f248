#pragma once

#include <future>
#include <memory>

#include "absl/time/time.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/server.h"

namespace deltaq::server {

// Keeps an idle server quick to answer.
//
// Each of gRPC's callback threads sleeps for 100 ms after a second without an
// event, and a call that arrives while they all sleep has to wait. A health
// check from within the process, more often than once a second, keeps one of
// them awake.
class IdlePing {
 public:
  static constexpr absl::Duration kInterval = absl::Milliseconds(700);

  explicit IdlePing(grpc::Server& server);
  // Waits for the answer to the last check.
  ~IdlePing();

  // Sends a check, unless the last one is still unanswered. Never blocks. Not
  // thread-safe.
  void Send();

 private:
  grpc::GenericStub stub_;
  std::unique_ptr<grpc::ClientContext> context_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  std::future<void> answered_;
};

}  // namespace deltaq::server
