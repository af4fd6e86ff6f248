#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "deltaq/client.h"
#include "deltaq/v1/admin.grpc.pb.h"
#include "deltaq/v1/consumer.grpc.pb.h"
#include "deltaq/v1/producer.grpc.pb.h"
#include "grpcpp/grpcpp.h"

namespace deltaq {

// A channel to one server. One that fails is replaced, not reconnected, so that
// our back-off is the only one.
class Endpoint {
 public:
  Endpoint(std::string address,
           const std::shared_ptr<grpc::ChannelInterface>& channel)
      : address_(std::move(address)), stubs_(channel, channel, channel) {}

  const std::string& address() const { return address_; }

  template <typename Stub>
  Stub& stub() {
    return std::get<Stub>(stubs_);
  }

 private:
  std::string address_;
  std::tuple<v1::Producer::Stub, v1::Consumer::Stub, v1::Admin::Stub> stubs_;
};

// Knows which server to call next. Thread-safe.
class Connection {
 public:
  Connection(ClientOptions options,
             std::shared_ptr<grpc::ChannelCredentials> credentials);

  const ClientOptions& options() const { return options_; }

  std::shared_ptr<Endpoint> Current();
  // Moves on from an endpoint, unless another call already has: to the owner
  // that `error` names, or else to the next address.
  void Leave(const Endpoint& endpoint, const absl::Status& error);
  // The configured ones, and the owners that servers have named.
  std::vector<std::string> Addresses() const;

  void Authorize(grpc::ClientContext& context) const;
  // The error that a server meant, with its reason and place. A broken
  // connection is always UNAVAILABLE without a reason.
  absl::Status Outcome(const grpc::Status& status,
                       const grpc::ClientContext& context);

  // Whether any server has ever taken a call.
  bool reached() const { return reached_; }
  void set_reached() { reached_ = true; }

 private:
  const ClientOptions options_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::atomic<bool> reached_ = false;

  mutable std::mutex mutex_;
  std::vector<std::string> addresses_;
  size_t index_ = 0;
  std::shared_ptr<Endpoint> current_;
  std::jthread poller_;
};

}  // namespace deltaq
