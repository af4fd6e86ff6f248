#include "server/cluster/membership.h"

#include <algorithm>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "server/cluster/placement.h"
#include "server/cluster/systems.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

constexpr std::chrono::seconds kLeaseDuration(5);
constexpr std::chrono::seconds kHeartbeatInterval(1);
// This holds however many calls ask for a new roster.
constexpr std::chrono::milliseconds kMinHeartbeatInterval(20);
constexpr std::chrono::seconds kMaxWaitForHeartbeat(2);
constexpr std::chrono::seconds kRiskCheckInterval(10);

}  // namespace

absl::Status Membership::Join(const std::string& address) {
  address_ = address;
  DQ_TRY(leases_.Join(address, kLeaseDuration));
  DQ_TRY(Heartbeat());
  WarnOfRisks();
  thread_ = std::thread(&Membership::RunHeartbeats, this);
  return absl::OkStatus();
}

void Membership::Leave() {
  {
    const MutexLock lock(mutex_);
    if (std::exchange(leaving_, true) || !thread_.joinable()) {
      return;
    }
  }
  changed_.NotifyAll();
  thread_.join();
  if (const absl::Status left = leases_.Leave(); !left.ok()) {
    spdlog::warn("cannot hand over, so the lease has to run out: {}",
                 MessageOf(left));
  }
}

absl::Status Membership::RefreshRoster(std::string_view system, bool create) {
  DQ_TRY(lease_status());
  const Clock::time_point deadline = Clock::now() + kMaxWaitForHeartbeat;
  const MutexLock lock(mutex_);
  if (create) {
    systems_to_create_.emplace(system);
  }
  heartbeat_requested_ = true;
  changed_.NotifyAll();
  const uint64_t awaited = heartbeats_started_ + 1;
  while (heartbeats_finished_ < awaited && !leaving_ &&
         changed_.WaitUntil(mutex_, deadline)) {
  }
  return heartbeats_finished_ >= awaited ? heartbeat_status_
                                         : NotOwnerError(system, "");
}

absl::Status Membership::lease_status() const {
  const MutexLock lock(mutex_);
  if (Clock::now() < lease_end_) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kUnavailable,
      fmt::format("this server could not renew its lease: {}",
                  heartbeat_status_.ok() ? "the store has not answered yet"
                                         : MessageOf(heartbeat_status_)));
}

std::optional<OwnershipTerm> Membership::TermOf(std::string_view system) const {
  const MutexLock lock(mutex_);
  const auto found = terms_.find(system);
  if (found == terms_.end() || Clock::now() >= lease_end_) {
    return std::nullopt;
  }
  return found->second;
}

storage::Roster Membership::roster() const {
  const MutexLock lock(mutex_);
  return roster_;
}

void Membership::RunHeartbeats() {
  absl::Status before;
  while (WaitForNextHeartbeat()) {
    const absl::Status status = Heartbeat();
    if (status.ok()) {
      WarnOfRisks();
    } else {
      // The other servers may have lost the store too. They get time to renew
      // their leases, or the first server to return would take every system.
      no_assignment_before_ = Clock::now() + 3 * kHeartbeatInterval;
    }
    if (status != before && status.ok()) {
      spdlog::info("the lease is renewed again");
    } else if (status != before) {
      spdlog::error("cannot renew the lease: {}", MessageOf(status));
    }
    before = status;
    std::this_thread::sleep_for(kMinHeartbeatInterval);
  }
}

bool Membership::WaitForNextHeartbeat() {
  const Clock::time_point due = Clock::now() + kHeartbeatInterval;
  const MutexLock lock(mutex_);
  while (!heartbeat_requested_ && !leaving_ &&
         changed_.WaitUntil(mutex_, due)) {
  }
  return !leaving_;
}

absl::Status Membership::Heartbeat() {
  std::set<std::string> systems_to_create;
  {
    const MutexLock lock(mutex_);
    ++heartbeats_started_;
    heartbeat_requested_ = false;
    systems_to_create.swap(systems_to_create_);
  }
  const Clock::time_point begun = Clock::now();
  absl::StatusOr<storage::Roster> roster = RenewAndAssign(systems_to_create);

  const MutexLock lock(mutex_);
  heartbeat_status_ = roster.status();
  if (roster.ok()) {
    roster_ = *std::move(roster);
    UpdateTerms();
    lease_end_ = begun + kLeaseDuration;
  }
  ++heartbeats_finished_;
  changed_.NotifyAll();
  return heartbeat_status_;
}

absl::StatusOr<storage::Roster> Membership::RenewAndAssign(
    const std::set<std::string>& systems_to_create) {
  DQ_ASSIGN(storage::Roster roster, leases_.Renew());
  roster.owners.try_emplace(std::string(kDefaultSystem));
  for (const std::string& system : systems_to_create) {
    if (roster.owners.size() < max_systems_) {
      roster.owners.try_emplace(system);
    }
  }
  const Clock::time_point now = Clock::now();
  if (now < no_assignment_before_) {
    return roster;
  }
  Assignments assignments = AssignUnowned(roster);
  if (assignments.empty() && now >= no_rebalancing_before_) {
    assignments = Rebalance(roster, address_);
  }
  if (assignments.empty()) {
    return roster;
  }
  no_rebalancing_before_ = now + kHeartbeatInterval;
  for (const auto& [system, server] : assignments) {
    {
      const MutexLock lock(mutex_);
      terms_.erase(system);
    }
    DQ_TRY(leases_.Assign(system, server));
  }
  return leases_.Renew();
}

void Membership::UpdateTerms() {
  if (Clock::now() >= lease_end_) {
    terms_.clear();
  }
  for (const auto& [system, owner] : roster_.owners) {
    if (owner == address_) {
      terms_.try_emplace(system, OwnershipTerm{heartbeats_started_});
    } else {
      terms_.erase(system);
    }
  }
}

// The check is repeated, because Patroni drops a lost standby from the settings
// unless its synchronous mode is strict.
void Membership::WarnOfRisks() {
  if (Clock::now() < next_risk_check_) {
    return;
  }
  auto risks = leases_.ListRisks();
  if (!risks.ok()) {
    return;
  }
  for (const std::string& risk : *risks) {
    if (std::ranges::find(logged_risks_, risk) == logged_risks_.end()) {
      spdlog::warn("{}", risk);
    }
  }
  logged_risks_ = *std::move(risks);
  next_risk_check_ = Clock::now() + kRiskCheckInterval;
}

}  // namespace deltaq::server
