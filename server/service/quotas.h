#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/byte_budget.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server {

// Limits on the calls in flight, for the whole server.
struct CallLimits {
  // Concurrent calls of PushBatches, Upload, ServeExtractor, Open and Settle.
  size_t max_streams = 4096;
  // Concurrent calls of Read. Each holds a package in memory.
  size_t max_reads = 256;
  // Concurrent calls of every other method.
  size_t max_calls = 4096;
  // The memory of the messages that have arrived and are being handled.
  size_t max_received_bytes = size_t{128} << 20;
  // The memory that reads hold, with the packages that readers have yet to
  // take.
  size_t max_sending_bytes = size_t{128} << 20;
  // The memory that uploads hold between their messages.
  size_t max_upload_bytes = size_t{128} << 20;
  // A read or an upload whose client has done nothing for this long must give
  // way to one that finds no room.
  absl::Duration stall_limit = absl::Seconds(5);
};

// The limit that a method's calls count against.
enum class Quota : uint8_t { kCalls, kStreams, kReads };

// Enforces the CallLimits. A reservation lasts until its lease is destroyed,
// and one that would pass a limit fails with kOverloaded. Thread-safe.
class Quotas {
 public:
  // Parsing may add this much to a message without being counted.
  static constexpr size_t kSmallParsedBytes = 32 << 10;

  explicit Quotas(const CallLimits& limits)
      : calls_(limits.max_calls),
        streams_(limits.max_streams),
        reads_(limits.max_reads),
        received_bytes_(limits.max_received_bytes),
        sending_bytes_(limits.max_sending_bytes),
        upload_bytes_(limits.max_upload_bytes) {}

  absl::StatusOr<ByteBudget::Lease> ReserveCall(Quota quota) {
    if (quota == Quota::kStreams) {
      return Reserve(streams_, 1, "max_streams");
    }
    return quota == Quota::kReads ? Reserve(reads_, 1, "max_reads")
                                  : Reserve(calls_, 1, "max_calls");
  }

  // Small messages are limited only by the number of calls, so that
  // acknowledgements and status get through while pushes are held back.
  absl::StatusOr<ByteBudget::Lease> ReserveMessage(size_t bytes) {
    constexpr size_t kSmallMessageBytes = 4096;
    return bytes <= kSmallMessageBytes
               ? ByteBudget::Lease()
               : Reserve(received_bytes_, bytes, "max_received_bytes");
  }

  // For what a read or an upload holds while it waits for its client.
  absl::StatusOr<ByteBudget::Lease> ReserveHeld(Quota quota, size_t bytes) {
    constexpr size_t kSmallReadBytes = 64 << 10;
    if (quota != Quota::kReads) {
      return Reserve(upload_bytes_, bytes, "max_upload_bytes");
    }
    return bytes <= kSmallReadBytes
               ? ByteBudget::Lease()
               : Reserve(sending_bytes_, bytes, "max_sending_bytes");
  }

  bool IsHeldMemoryScarce(Quota quota) const {
    const ByteBudget& budget =
        quota == Quota::kReads ? sending_bytes_ : upload_bytes_;
    return budget.used() > budget.capacity() / 2;
  }

 private:
  static absl::StatusOr<ByteBudget::Lease> Reserve(ByteBudget& budget,
                                                   size_t amount,
                                                   std::string_view setting) {
    if (ByteBudget::Lease lease = budget.TryLease(amount)) {
      return lease;
    }
    return Error(Reason::kOverloaded,
                 fmt::format("the server is at its limit {}; try again, or "
                             "have the limit raised",
                             setting));
  }

  ByteBudget calls_;
  ByteBudget streams_;
  ByteBudget reads_;
  ByteBudget received_bytes_;
  ByteBudget sending_bytes_;
  ByteBudget upload_bytes_;
};

}  // namespace deltaq::server
