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
  // durably marked as delivered.
  absl::StatusOr<std::optional<v1::ReadResponse>> Next();

 private:
  std::unique_ptr<Reader> reader_;
};

absl::StatusOr<std::unique_ptr<Delivery>> Read(System& system,
                                               const v1::ReadRequest& request);

}  // namespace deltaq::server
