#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/leases.h"

namespace deltaq::server {

// An unbroken spell as a source system's owner. Between two of them, another
// server may have changed the system.
enum class Tenure : uint64_t {};

// This server's part in a cluster. A thread of its own makes a round every
// second: it renews the lease, reads the roster, and finds owners for source
// systems. Thread-safe.
class Membership {
 public:
  Membership(storage::Leases& leases, size_t max_systems)
      : leases_(leases), max_systems_(max_systems) {}
  ~Membership() { Leave(); }

  // Both block.
  absl::Status Join(const std::string& address);
  void Leave();

  // Brings the roster up to date, and waits for that a short while. With
  // `create`, the system is added if it is new and there is room.
  absl::Status Refresh(std::string_view system, bool create);

  // OK while the lease runs.
  absl::Status standing() const;
  // Nullopt unless this server owns the system, and its lease runs.
  std::optional<Tenure> TenureOf(std::string_view system) const;
  storage::Roster roster() const;

 private:
  using Clock = std::chrono::steady_clock;

  void MakeRounds();
  absl::Status MakeRound();
  absl::StatusOr<storage::Roster> RenewAndPlace(
      const std::set<std::string>& wanted);
  // Needs the mutex.
  void UpdateTenures();
  void WarnOfRisks();

  storage::Leases& leases_;
  const size_t max_systems_;
  std::string address_;

  // Only rounds use these.
  Clock::time_point no_adoption_before_;
  Clock::time_point no_shedding_before_;
  Clock::time_point next_risk_check_;
  std::vector<std::string> risks_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  storage::Roster roster_;
  std::map<std::string, Tenure, std::less<>> tenures_;
  // No later than the store has it.
  Clock::time_point lease_end_;
  absl::Status last_round_;
  uint64_t rounds_begun_ = 0;
  uint64_t rounds_ended_ = 0;
  bool round_requested_ = false;
  // Systems that the next round should create.
  std::set<std::string> wanted_;
  bool leaving_ = false;

  std::thread thread_;
};

}  // namespace deltaq::server
