#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace deltaq::server {

// The client's side of one call, to this server or to another of its cluster.
// Both methods block. Destroying it cancels the call. Not thread-safe.
class CallStream {
 public:
  using Message = google::protobuf::Message;

  // What a call knows of the client on whose behalf it is made.
  struct Origin {
    // The value of an Authorization header, or nothing.
    std::string authorization;
    // The client's address, for the log.
    std::string peer;
    // Is asked every second while the call waits. True cancels it.
    std::function<bool()> has_left;
    // Makes the client's pending writes fail. Any thread may call it, and it
    // does not block.
    std::function<void()> break_off;
  };

  virtual ~CallStream() = default;

  // Returns false if the call has ended. Read then tells why.
  virtual bool Write(const Message& message) = 0;

  // Returns true with the next response, and false once the call has ended
  // with OK.
  virtual absl::StatusOr<bool> Read(Message& response) = 0;
};

// The other servers of a cluster. Thread-safe.
class Peers {
 public:
  virtual ~Peers() = default;

  // Starts a call with the origin's own token, so the other server checks it.
  // REQUIRES: `address` came from the cluster's roster, and `origin` outlives
  // the result.
  virtual std::unique_ptr<CallStream> Start(
      const std::string& address, std::string_view method,
      const CallStream::Origin& origin) = 0;
};

}  // namespace deltaq::server
