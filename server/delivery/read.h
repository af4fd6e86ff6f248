#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "deltaq/v1/consumer.pb.h"

namespace deltaq::server {

class System;

// One pass over a request. While it exists, the request counts as being read.
// Calls come one at a time, and its destruction never blocks.
class Delivery {
 public:
  struct Reader;
  explicit Delivery(std::unique_ptr<Reader> reader);
  ~Delivery();

  // Returns the next package, or nullopt at the end. By then the request is
  // durably marked as delivered. Each call reads only so much: a response
  // without records is not to be sent, and says that there is more to read.
  absl::StatusOr<std::optional<v1::ReadResponse>> Next();

  // The memory that this holds between calls.
  size_t held_bytes() const;
  // Drops what it has read ahead, which the next call must then read again.
  // REQUIRES: the last call of Next returned a package.
  void FreeHeldBytes();
  // Ends the pass for a reader who has not left by itself, so that its request
  // does not count as abandoned.
  void Suspend();

 private:
  std::unique_ptr<Reader> reader_;
};

absl::StatusOr<std::unique_ptr<Delivery>> Read(System& system,
                                               const v1::ReadRequest& request);

}  // namespace deltaq::server
