#include "server/grpc/idle_ping.h"

#include <chrono>

namespace deltaq::server {

IdlePing::IdlePing(grpc::Server& server) : stub_(server.InProcessChannel({})) {}

IdlePing::~IdlePing() {
  if (answered_.valid()) {
    answered_.wait();
  }
}

void IdlePing::Send() {
  if (answered_.valid() && answered_.wait_for(std::chrono::seconds(0)) !=
                               std::future_status::ready) {
    return;
  }
  const auto answer = std::make_shared<std::promise<void>>();
  answered_ = answer->get_future();
  context_ = std::make_unique<grpc::ClientContext>();
  const grpc::Slice empty;
  request_ = grpc::ByteBuffer(&empty, 1);
  stub_.UnaryCall(context_.get(), "/grpc.health.v1.Health/Check", {}, &request_,
                  &response_,
                  [answer](const grpc::Status&) { answer->set_value(); });
}

}  // namespace deltaq::server
