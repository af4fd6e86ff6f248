#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/byte_budget.h"
#include "server/state/row_cache.h"
#include "storage/store.h"

namespace deltaq::server {

// Takes the answer to an asynchronous call. It is called exactly once, on any
// thread, perhaps before that call has returned, and must not block.
template <typename Response>
using Reply = std::function<void(absl::StatusOr<Response>)>;

// The largest message that a gRPC client takes with its default settings. A
// message or a step of work beyond this size counts as large.
inline constexpr size_t kStockMessageBytes = size_t{4} << 20;

// Each value costs memory beside its bytes, so only a message with at most this
// many may use `max_large_message_bytes`.
inline constexpr size_t kMaxValuesOfLargeMessage = 500'000;

// Returns a size of message that has room for such a record, even as hex.
constexpr size_t MessageBytesFor(size_t record_bytes) {
  return 2 * record_bytes + kStockMessageBytes;
}

// Sizes are of records in memory, that is, after decompression.
struct Limits {
  // For the before images of one LUW that wait for their after images.
  size_t max_held_bytes() const {
    return std::min(max_message_bytes + max_record_bytes,
                    max_large_message_bytes);
  }

  size_t max_record_bytes = size_t{40} << 20;
  size_t max_message_bytes = size_t{16} << 20;
  // For a message that is large because its values are. It is never less than
  // `max_message_bytes`.
  size_t max_large_message_bytes = MessageBytesFor(max_record_bytes);
  uint64_t max_luw_bytes = uint64_t{1} << 40;
  size_t max_fields = 1000;
  // For each source system.
  size_t max_sources = 10'000;
  size_t max_subscriptions = 10'000;
  // For each DataSource of a subscription or a request.
  size_t max_selections = 10'000;
  // For each subscription.
  size_t max_full_requests = 8;
  size_t request_history = 1000;

  absl::Duration luw_name_window = absl::Hours(7 * 24);
  absl::Duration full_request_lifetime = absl::Hours(6);
  // After this, a full request that nobody reads may count as abandoned.
  absl::Duration full_request_patience = absl::Minutes(1);
  // After this, a temporary subscription that nobody uses is deleted.
  absl::Duration temporary_subscription_patience = absl::Minutes(15);

  // What one step of long work takes on, and what a package holds.
  size_t step_bytes = size_t{1} << 20;
  // A LUW with this many keys reads their rows before its commit. Fewer are
  // read quicker together with those of the whole commit. It is at least 1.
  size_t min_early_rows = 64;
  // The stored rows that one commit may bring up. A commit takes on messages of
  // half this size, and a step of a large LUW brings up a quarter of it.
  size_t max_commit_bytes = size_t{16} << 20;
  // A snapshot is merged without a lock if it and the state have this many rows
  // together. Fewer are merged in less time than the further commit takes.
  uint64_t min_drafted_rows = 10'000;
};

// All that an engine takes from the outside, so that a simulation can stand in
// for it. Whatever it points to outlives the engine and its tasks.
struct Environment {
  // A step holds several copies of its records, so a server runs its large
  // steps one at a time. If `bytes` is large, this blocks until it is the
  // caller's turn, which lasts as long as the result.
  // REQUIRES: during its turn, the caller waits for nothing but the store.
  std::unique_lock<std::mutex> AwaitTurn(size_t bytes) const {
    return large_steps != nullptr && bytes > kStockMessageBytes
               ? std::unique_lock(*large_steps)
               : std::unique_lock<std::mutex>();
  }

  storage::Store* store = nullptr;
  // These two are shared by all engines of a server.
  ByteBudget* budget = nullptr;
  RowMemory* row_memory = nullptr;
  // Also shared. It guards no data: see AwaitTurn. Null lets all steps overlap.
  std::mutex* large_steps = nullptr;
  std::function<absl::Time()> now;
  std::function<uint64_t()> random;
  // Runs a task later, on a thread that may block.
  std::function<void(std::function<void()>)> post;
  // Runs two pieces of work, at the same time if it can, and waits for both.
  std::function<void(const std::function<void()>&,
                     const std::function<void()>&)>
      run_both = [](const auto& first, const auto& second) {
        first();
        second();
      };
  Limits limits;
  // The engine is loaded only to be salvaged, so its catalog may have holes.
  bool for_salvage = false;
};

}  // namespace deltaq::server
