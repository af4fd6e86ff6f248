#include "server/cluster/membership.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "server/cluster/systems.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

constexpr std::chrono::milliseconds kHeartbeatInterval(250);
constexpr std::chrono::milliseconds kLeaseDuration(2000);
// Claims keep the data safe, so an owner that has not heard of a takeover goes
// on for longer than its lease. A hiccup then breaks no stream.
constexpr std::chrono::seconds kMaxServiceWithoutRenewal(5);
// This holds however many calls ask for a new roster.
constexpr std::chrono::milliseconds kMinHeartbeatInterval(20);
constexpr std::chrono::seconds kMaxWaitForHeartbeat(2);
// Whatever has held up or cut off this server may have done the same to the
// others. They get this long to renew their leases, or the first server to
// return would take every system.
constexpr std::chrono::seconds kGraceAfterDelay(1);
constexpr std::chrono::seconds kGraceAfterFailure(3);
constexpr std::chrono::seconds kRebalancingInterval(1);
constexpr std::chrono::seconds kRiskCheckInterval(10);

// No two terms are equal, whatever their databases, and none is 0.
OwnershipTerm NewTerm() {
  static std::atomic<uint64_t> latest = 0;
  return OwnershipTerm{++latest};
}

}  // namespace

void Membership::Join(const std::string& address) {
  address_ = address;
  thread_ = std::thread(&Membership::RunHeartbeats, this);
}

absl::Status Membership::AwaitFirstHeartbeat(Clock::time_point deadline) {
  const MutexLock lock(mutex_);
  while (heartbeats_finished_ == 0 && changed_.WaitUntil(mutex_, deadline)) {
  }
  return heartbeats_finished_ == 0 ? RenewalError() : heartbeat_status_;
}

void Membership::BeginLeaving() {
  const MutexLock lock(mutex_);
  leaving_ = true;
  changed_.NotifyAll();
}

void Membership::Leave() {
  BeginLeaving();
  if (thread_.joinable()) {
    thread_.join();
  }
}

absl::Status Membership::RefreshRoster(std::string_view new_system) {
  const Clock::time_point deadline = Clock::now() + kMaxWaitForHeartbeat;
  const MutexLock lock(mutex_);
  if (heartbeats_finished_ != 0 &&
      !WasRenewedWithin(kMaxServiceWithoutRenewal)) {
    return RenewalError();
  }
  if (!new_system.empty()) {
    systems_to_create_.emplace(new_system);
  }
  heartbeat_requested_ = true;
  changed_.NotifyAll();
  const uint64_t awaited = heartbeats_started_ + 1;
  while (heartbeats_finished_ < awaited && !leaving_ &&
         changed_.WaitUntil(mutex_, deadline)) {
  }
  return heartbeats_finished_ >= awaited && heartbeat_status_.ok()
             ? absl::OkStatus()
             : RenewalError();
}

absl::Status Membership::lease_status() const {
  const MutexLock lock(mutex_);
  return WasRenewedWithin(kMaxServiceWithoutRenewal) ? absl::OkStatus()
                                                     : RenewalError();
}

absl::Status Membership::heartbeat_status() const {
  const MutexLock lock(mutex_);
  return WasRenewedWithin(kLeaseDuration) && heartbeat_status_.ok()
             ? absl::OkStatus()
             : RenewalError();
}

bool Membership::holds_lease() const {
  const MutexLock lock(mutex_);
  return WasRenewedWithin(kLeaseDuration / 2);
}

bool Membership::is_heartbeat_slow() const {
  const MutexLock lock(mutex_);
  return heartbeats_finished_ < heartbeats_started_ &&
         Clock::now() - heartbeat_began_ > kHeartbeatInterval &&
         (heartbeats_finished_ == 0 ||
          WasRenewedWithin(kMaxServiceWithoutRenewal + kMaxWaitForHeartbeat));
}

std::optional<OwnershipTerm> Membership::TermOf(std::string_view system) const {
  const MutexLock lock(mutex_);
  const auto found = terms_.find(system);
  if (found == terms_.end() || !WasRenewedWithin(kMaxServiceWithoutRenewal)) {
    return std::nullopt;
  }
  return found->second;
}

std::shared_ptr<const storage::Roster> Membership::roster() const {
  const MutexLock lock(mutex_);
  return roster_;
}

bool Membership::WasRenewedWithin(Clock::duration time) const {
  return renewed_at_ && Clock::now() - *renewed_at_ < time;
}

absl::Status Membership::RenewalError() const {
  return Error(
      Reason::kUnavailable,
      fmt::format("this server could not renew its lease in database {}: {}",
                  options_.database,
                  heartbeat_status_.ok() ? "it has not answered yet"
                                         : MessageOf(heartbeat_status_)));
}

void Membership::RunHeartbeats() {
  absl::Status status;
  for (Clock::time_point due = Clock::now(); WaitForHeartbeat(due);) {
    due = Clock::now() + kHeartbeatInterval;
    const absl::Status before = std::exchange(status, Heartbeat());
    if (!status.ok()) {
      no_takeover_before_ = Clock::now() + kGraceAfterFailure;
    }
    if (status != before && status.ok()) {
      spdlog::info("the lease in database {} is renewed again",
                   options_.database);
    } else if (status != before) {
      spdlog::error("cannot renew the lease in database {}: {}",
                    options_.database, MessageOf(status));
    }
    std::this_thread::sleep_for(kMinHeartbeatInterval);
  }
  // After a failure, the lease runs out sooner than another try would end.
  if (status.ok() && last_answer_) {
    status = leases_.Leave();
  }
  if (!status.ok() && last_answer_) {
    spdlog::warn("cannot hand over, so the lease has to run out: {}",
                 MessageOf(status));
  }
}

bool Membership::WaitForHeartbeat(Clock::time_point due) {
  const MutexLock lock(mutex_);
  while (!heartbeat_requested_ && !leaving_ &&
         changed_.WaitUntil(mutex_, due)) {
  }
  return !leaving_;
}

absl::Status Membership::Heartbeat() {
  const Clock::time_point begun = Clock::now();
  std::set<std::string> systems_to_create;
  {
    const MutexLock lock(mutex_);
    ++heartbeats_started_;
    heartbeat_began_ = begun;
    heartbeat_requested_ = false;
    systems_to_create.swap(systems_to_create_);
  }
  absl::StatusOr<storage::Roster> roster = RenewAndAssign(systems_to_create);
  if (roster.ok()) {
    options_.on_roster(*roster);
    WarnOfRisks();
  }

  const MutexLock lock(mutex_);
  heartbeat_status_ = roster.status();
  if (roster.ok()) {
    roster_ = std::make_shared<storage::Roster>(*std::move(roster));
    UpdateTerms();
    renewed_at_ = begun;
  }
  ++heartbeats_finished_;
  changed_.NotifyAll();
  return heartbeat_status_;
}

absl::StatusOr<storage::Roster> Membership::Renew() {
  if (!last_answer_) {
    DQ_TRY(leases_.Join(address_, kLeaseDuration));
  }
  DQ_ASSIGN(storage::Roster roster, leases_.Renew());
  const Clock::time_point now = Clock::now();
  const bool late = last_answer_ && now - *last_answer_ > kLeaseDuration / 2;
  // A database that is always slow must not put off takeovers for ever.
  if (!std::exchange(last_answer_was_late_, late) && late) {
    no_takeover_before_ = std::max(no_takeover_before_, now + kGraceAfterDelay);
  }
  last_answer_ = now;
  return roster;
}

absl::StatusOr<storage::Roster> Membership::RenewAndAssign(
    const std::set<std::string>& systems_to_create) {
  DQ_ASSIGN(storage::Roster roster, Renew());
  std::set<std::string> created;
  const auto create = [&](const std::string& system) {
    if (roster.places.size() < options_.max_systems &&
        roster.places.emplace(system, storage::Place{options_.database})
            .second) {
      roster.owners.try_emplace(system);
      created.insert(system);
    }
  };
  create(std::string(kDefaultSystem));
  std::ranges::for_each(systems_to_create, create);

  const Assignments elsewhere = options_.owners_elsewhere();
  const Clock::time_point now = Clock::now();
  Assignments assignments = AssignUnowned(roster, elsewhere);
  if (now < no_takeover_before_) {
    std::erase_if(assignments, [&](const auto& assignment) {
      return !created.contains(assignment.first);
    });
  } else if (assignments.empty() && now >= no_rebalancing_before_) {
    assignments = Rebalance(roster, elsewhere, address_);
  }
  if (assignments.empty()) {
    return roster;
  }
  no_rebalancing_before_ = now + kRebalancingInterval;
  for (const auto& [system, server] : assignments) {
    {
      const MutexLock lock(mutex_);
      terms_.erase(system);
    }
    DQ_TRY(leases_.Assign(system, server));
  }
  return Renew();
}

void Membership::UpdateTerms() {
  if (!WasRenewedWithin(kMaxServiceWithoutRenewal)) {
    terms_.clear();
  }
  std::map<std::string, OwnershipTerm, std::less<>> terms;
  for (const auto& [system, owner] : roster_->owners) {
    if (owner == address_) {
      const auto running = terms_.find(system);
      terms[system] = running == terms_.end() ? NewTerm() : running->second;
    }
  }
  terms_.swap(terms);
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
      spdlog::warn("database {}: {}", options_.database, risk);
    }
  }
  logged_risks_ = *std::move(risks);
  next_risk_check_ = Clock::now() + kRiskCheckInterval;
}

}  // namespace deltaq::server
