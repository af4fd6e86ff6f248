#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/byte_budget.h"
#include "storage/store.h"

namespace deltaq::server {

// Takes the answer to an asynchronous call. It is called exactly once, on any
// thread, perhaps before that call has returned, and must not block.
template <typename Response>
using Reply = std::function<void(absl::StatusOr<Response>)>;

// Sizes are of records in memory, that is, after decompression.
struct Limits {
  size_t max_record_bytes = size_t{1} << 20;
  size_t max_message_bytes = size_t{16} << 20;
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

  // What one step of long work takes on, and what a package holds.
  size_t step_bytes = size_t{1} << 20;
};

// All that an engine takes from the outside, so that a simulation can stand in
// for it. Whatever it points to outlives the engine and its tasks.
struct Environment {
  storage::Store* store = nullptr;
  // Shared by all engines of a server.
  ByteBudget* budget = nullptr;
  std::function<absl::Time()> now;
  std::function<uint64_t()> random;
  // Runs a task later, on a thread that may block.
  std::function<void(std::function<void()>)> post;
  Limits limits;
  // The engine is loaded only to be salvaged, so its catalog may have holes.
  bool for_salvage = false;
};

}  // namespace deltaq::server
