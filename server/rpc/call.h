#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "server/access/caller.h"
#include "server/rpc/threads.h"

namespace deltaq::server {

// One authenticated call of any RPC, as its handler sees it. This is the seam
// to gRPC. Thread-safe, and nothing blocks.
//
// A call can end at any moment, when the client leaves or the server stops.
// From then on these methods do nothing, and the call drops whatever they were
// given. So a handler cleans up in its destructor.
class Call {
 public:
  using Message = google::protobuf::Message;

  virtual ~Call() = default;

  // Such as "Push".
  virtual std::string_view method() const = 0;
  virtual const Caller& caller() const = 0;
  // The caller's name, certificate and address, for the log.
  virtual std::string DescribeCaller() const = 0;

  // Reads into `message`, which `then` must keep alive, and calls `then` on the
  // lane: with false if the client has no more to send. One at a time.
  virtual void Receive(Lane lane, Message& message,
                       std::function<void(bool received)> then) = 0;

  // `then` must not block. It runs once the client has room for the message,
  // and only then may the next be sent.
  virtual void Send(const Message& message, std::function<void()> then) = 0;

  // Keeps a handler alive while it neither receives nor sends.
  virtual void Keep(std::shared_ptr<void> handler) = 0;

  // Both end the call.
  virtual void Finish(const absl::Status& status) = 0;
  virtual void FinishWith(const Message& response) = 0;

  template <typename Response>
  void Answer(const absl::StatusOr<Response>& result) {
    if (result.ok()) {
      FinishWith(*result);
    } else {
      Finish(result.status());
    }
  }

  // Ends the call unless `status` is OK. Returns whether it is.
  bool Require(const absl::Status& status) {
    if (!status.ok()) {
      Finish(status);
    }
    return status.ok();
  }
};

using CallPtr = std::shared_ptr<Call>;

}  // namespace deltaq::server
