#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "storage/leases.h"

namespace deltaq::server {

// Identifies one unbroken period in which this server owns a source system.
// Between two terms, another server may have changed the system, so an engine
// of an earlier term must not be used.
enum class OwnershipTerm : uint64_t {};

// This server's membership of a cluster. A thread of its own sends a heartbeat
// every second, which renews the lease, reads the roster, and assigns source
// systems to servers. Thread-safe.
class Membership {
 public:
  Membership(storage::Leases& leases, size_t max_systems)
      : leases_(leases), max_systems_(max_systems) {}
  ~Membership() { Leave(); }

  // Takes a lease under `address`, and starts the heartbeats. Blocks.
  // REQUIRES: it is called at most once.
  absl::Status Join(const std::string& address);
  // Stops the heartbeats, and gives up the lease. Blocks.
  void Leave();

  // Asks for a heartbeat now, and blocks for up to two seconds until it has
  // brought a new roster. With `create`, that heartbeat adds `system` if it is
  // new and the limit on source systems allows it.
  absl::Status RefreshRoster(std::string_view system, bool create);

  // Returns OK while the lease is valid, and otherwise why it was not renewed.
  absl::Status lease_status() const;
  // Returns nullopt unless this server owns the system and its lease is valid.
  std::optional<OwnershipTerm> TermOf(std::string_view system) const;
  // Returns the roster that the last successful heartbeat read.
  storage::Roster roster() const;

 private:
  using Clock = std::chrono::steady_clock;

  void RunHeartbeats();
  // Returns false if the server is leaving.
  bool WaitForNextHeartbeat() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Heartbeat() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<storage::Roster> RenewAndAssign(
      const std::set<std::string>& systems_to_create)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void UpdateTerms() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WarnOfRisks();

  storage::Leases& leases_;
  const size_t max_systems_;
  // Join sets it before the first heartbeat.
  std::string address_;

  // Only heartbeats use these, and they run one at a time.
  Clock::time_point no_assignment_before_;
  Clock::time_point no_rebalancing_before_;
  Clock::time_point next_risk_check_;
  std::vector<std::string> logged_risks_;

  mutable Mutex mutex_;
  Condition changed_;
  storage::Roster roster_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, OwnershipTerm, std::less<>> terms_
      ABSL_GUARDED_BY(mutex_);
  // It is never later than the end of the lease by the store's clock.
  Clock::time_point lease_end_ ABSL_GUARDED_BY(mutex_);
  absl::Status heartbeat_status_ ABSL_GUARDED_BY(mutex_);
  uint64_t heartbeats_started_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t heartbeats_finished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool heartbeat_requested_ ABSL_GUARDED_BY(mutex_) = false;
  std::set<std::string> systems_to_create_ ABSL_GUARDED_BY(mutex_);
  bool leaving_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace deltaq::server
