#pragma once

#include <future>
#include <memory>

#include "absl/time/time.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/server.h"

namespace deltaq::server {

// Each of gRPC's callback threads sleeps for 100 ms after a second without an
// event, and a call that arrives while they all sleep waits that long. A health
// check within the process, more often than once a second, keeps one awake.
class Pacemaker {
 public:
  static constexpr absl::Duration kInterval = absl::Milliseconds(700);

  explicit Pacemaker(grpc::Server& server);
  // Waits for the last beat.
  ~Pacemaker();

  // Never blocks. One call at a time.
  void Beat();

 private:
  grpc::GenericStub stub_;
  std::unique_ptr<grpc::ClientContext> context_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  std::future<void> answered_;
};

}  // namespace deltaq::server
