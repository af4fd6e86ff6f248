#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "base/mutex.h"
#include "deltaq/client.h"
#include "deltaq/v1/admin.grpc.pb.h"
#include "deltaq/v1/consumer.grpc.pb.h"
#include "deltaq/v1/producer.grpc.pb.h"
#include "grpcpp/grpcpp.h"

namespace deltaq {

// A gRPC channel to one server. After a failure we open a new channel instead
// of letting gRPC reconnect, so that its back-off does not add to ours.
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

// The servers that a client knows, and the one that it calls now. Thread-safe.
class ServerPool {
 public:
  ServerPool(ClientOptions options,
             std::shared_ptr<grpc::ChannelCredentials> credentials);

  const ClientOptions& options() const { return options_; }

  // Returns the server to call, and opens a channel to it if there is none.
  std::shared_ptr<Endpoint> Current();

  // Switches to the owner that `error` names, or else to the next address. Does
  // nothing if another call has already moved on from `endpoint`.
  void MoveOnFrom(const Endpoint& endpoint, const absl::Status& error);

  // Returns the configured addresses, and the owners that servers have named.
  std::vector<std::string> Addresses() const;

  // Adds the client's token to a call.
  void Authorize(grpc::ClientContext& context) const;

  // Converts the end of a call to a status with its reason and place. A broken
  // connection is always UNAVAILABLE without a reason.
  absl::Status StatusOf(const grpc::Status& status,
                        const grpc::ClientContext& context);

  // Whether any server has ever taken a call.
  bool reached() const { return reached_; }
  void set_reached() { reached_ = true; }

 private:
  const ClientOptions options_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::atomic<bool> reached_ = false;

  mutable Mutex mutex_;
  std::vector<std::string> addresses_ ABSL_GUARDED_BY(mutex_);
  // The position of the current server in `addresses_`.
  size_t index_ ABSL_GUARDED_BY(mutex_) = 0;
  std::shared_ptr<Endpoint> current_ ABSL_GUARDED_BY(mutex_);
  std::jthread ping_poller_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq
