#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "deltaq/producer.h"

namespace deltaq {

// An encoded LUW that fits in a message, and what became of it.
struct Parcel {
  v1::Luw luw;
  // Before compression.
  size_t bytes = 0;
  absl::StatusOr<Receipt> result;
};

// A PushBatches stream with one message in flight. To the server it is a
// producer of its own, whose numbers therefore arrive in order. It has no
// thread: whoever sends does the I/O. Not thread-safe.
class Lane {
 public:
  explicit Lane(Connection& connection);
  ~Lane();

  // Sends one message, as often as it takes. OK means that it was answered, and
  // that each parcel has its result.
  absl::Status Send(std::span<Parcel* const> parcels);

 private:
  class Stream;

  absl::Status Exchange();

  Connection& connection_;
  uint64_t next_number_ = 1;
  v1::PushBatchRequest request_;
  v1::PushBatchResponse response_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace deltaq
