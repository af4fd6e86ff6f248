#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/cluster/placement.h"
#include "storage/leases.h"

namespace deltaq::server {

// Identifies one unbroken period in which this server owns a source system in
// one database. Between two terms, another server may have changed the system,
// so an engine of an earlier term must not be used.
enum class OwnershipTerm : uint64_t {};

struct MembershipOptions {
  std::string database;
  // New source systems are created in the database until it knows this many.
  size_t max_systems = 0;
  // The heartbeats call these two with no lock held, and they must not block.
  std::function<Assignments()> owners_elsewhere;
  // Sees each new roster before anyone else does.
  std::function<void(const storage::Roster&)> on_roster;
};

// This server's membership in one database of a cluster. A thread of its own
// sends four heartbeats a second. Each renews the lease, reads the roster, and
// assigns the database's source systems to servers. Thread-safe.
class Membership {
 public:
  using Clock = std::chrono::steady_clock;

  Membership(storage::Leases& leases, MembershipOptions options)
      : leases_(leases), options_(std::move(options)) {}
  ~Membership() { Leave(); }

  // Starts the heartbeats, which take a lease under `address` as soon as the
  // database answers. REQUIRES: it is called at most once.
  void Join(const std::string& address);
  // Blocks until the first heartbeat has ended, and returns the latest outcome.
  absl::Status AwaitFirstHeartbeat(Clock::time_point deadline);
  // Tells the heartbeats to give up the lease and stop.
  void BeginLeaving();
  // Also waits for that. REQUIRES: no Join or Leave runs at the same time.
  void Leave();

  // Asks for a heartbeat now, and blocks for up to two seconds until it has
  // brought a new roster. That heartbeat adds `new_system` unless it is empty,
  // known already, or beyond the limit on source systems.
  absl::Status RefreshRoster(std::string_view new_system = {});

  // Returns OK if the lease was renewed within the last seconds, and otherwise
  // why it was not.
  absl::Status lease_status() const;
  // Fails sooner: once a single heartbeat has failed, or the lease has run out.
  absl::Status heartbeat_status() const;
  // Returns whether the lease is so recent that it cannot have run out.
  bool holds_lease() const;
  // Returns whether RefreshRoster now waits for a heartbeat that is slow.
  bool is_heartbeat_slow() const;

  // Returns nullopt unless this server owns the system and lease_status is OK.
  std::optional<OwnershipTerm> TermOf(std::string_view system) const;
  // Returns the roster that the last successful heartbeat read. Never null.
  std::shared_ptr<const storage::Roster> roster() const;

 private:
  void RunHeartbeats();
  // Returns false if the server is leaving.
  bool WaitForHeartbeat(Clock::time_point due) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Heartbeat() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<storage::Roster> Renew();
  absl::StatusOr<storage::Roster> RenewAndAssign(
      const std::set<std::string>& systems_to_create)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void UpdateTerms() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool WasRenewedWithin(Clock::duration time) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RenewalError() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WarnOfRisks();

  storage::Leases& leases_;
  const MembershipOptions options_;
  // Join sets it before the first heartbeat.
  std::string address_;

  // Only heartbeats use these, and they run one at a time.
  std::optional<Clock::time_point> last_answer_;
  bool last_answer_was_late_ = false;
  Clock::time_point no_takeover_before_;
  Clock::time_point no_rebalancing_before_;
  Clock::time_point next_risk_check_;
  std::vector<std::string> logged_risks_;

  mutable Mutex mutex_;
  Condition changed_;
  std::shared_ptr<const storage::Roster> roster_ ABSL_GUARDED_BY(mutex_) =
      std::make_shared<storage::Roster>();
  std::map<std::string, OwnershipTerm, std::less<>> terms_
      ABSL_GUARDED_BY(mutex_);
  // When the last successful heartbeat began, and when the latest one did.
  std::optional<Clock::time_point> renewed_at_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point heartbeat_began_ ABSL_GUARDED_BY(mutex_);
  absl::Status heartbeat_status_ ABSL_GUARDED_BY(mutex_);
  uint64_t heartbeats_started_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t heartbeats_finished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool heartbeat_requested_ ABSL_GUARDED_BY(mutex_) = false;
  std::set<std::string> systems_to_create_ ABSL_GUARDED_BY(mutex_);
  bool leaving_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace deltaq::server
