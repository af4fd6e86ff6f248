#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "deltaq/v1/producer.grpc.pb.h"
#include "grpcpp/grpcpp.h"

namespace deltaq {

// Stands for a network that delivers each pushed message twice. The server
// stores one copy. The client gets the answer to the other, which was postponed
// for a lock on `locked_source` wherever the message allowed it.
class DoublingProxy : public v1::Producer::Service {
 public:
  DoublingProxy(const std::string& server_address, std::string locked_source)
      : locked_source_(std::move(locked_source)),
        server_(v1::Producer::NewStub(grpc::CreateChannel(
            server_address, grpc::InsecureChannelCredentials()))),
        listener_(grpc::ServerBuilder()
                      .AddListeningPort("127.0.0.1:0",
                                        grpc::InsecureServerCredentials(),
                                        &port_)
                      .RegisterService(this)
                      .BuildAndStart()) {}

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }
  // How many postponed messages held several LUWs.
  int shared_messages() const { return shared_messages_; }

  grpc::Status PushBatches(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<v1::PushBatchResponse, v1::PushBatchRequest>*
          client) override {
    grpc::ClientContext context;
    const auto server = server_->PushBatches(&context);
    v1::PushBatchRequest request;
    v1::PushBatchResponse response;
    while (client->Read(&request) && server->Write(request) &&
           server->Read(&response)) {
      if (request.postpone_if_locked()) {
        shared_messages_ += request.luws_size() > 1 ? 1 : 0;
        response.Clear();
        response.mutable_postponed()->add_locked_sources(locked_source_);
      }
      client->Write(response);
    }
    server->WritesDone();
    return server->Finish();
  }

 private:
  const std::string locked_source_;
  std::atomic<int> shared_messages_ = 0;
  int port_ = 0;
  const std::unique_ptr<v1::Producer::Stub> server_;
  const std::unique_ptr<grpc::Server> listener_;
};

}  // namespace deltaq
