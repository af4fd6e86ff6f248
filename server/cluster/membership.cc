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

constexpr std::chrono::seconds kLeaseTerm(5);
constexpr std::chrono::seconds kRoundInterval(1);
// However many calls ask for a fresh roster.
constexpr std::chrono::milliseconds kMinRoundInterval(20);
constexpr std::chrono::seconds kMaxWaitForRound(2);
constexpr std::chrono::seconds kRiskCheckInterval(10);

}  // namespace

absl::Status Membership::Join(const std::string& address) {
  address_ = address;
  DQ_TRY(leases_.Join(address, kLeaseTerm));
  DQ_TRY(MakeRound());
  WarnOfRisks();
  thread_ = std::thread(&Membership::MakeRounds, this);
  return absl::OkStatus();
}

void Membership::Leave() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(leaving_, true) || !thread_.joinable()) {
      return;
    }
  }
  changed_.notify_all();
  thread_.join();
  if (const absl::Status left = leases_.Leave(); !left.ok()) {
    spdlog::warn("cannot hand over, so the lease has to run out: {}",
                 MessageOf(left));
  }
}

absl::Status Membership::Refresh(std::string_view system, bool create) {
  DQ_TRY(standing());
  std::unique_lock lock(mutex_);
  if (create) {
    wanted_.emplace(system);
  }
  round_requested_ = true;
  changed_.notify_all();
  const uint64_t round = rounds_begun_ + 1;
  changed_.wait_for(lock, kMaxWaitForRound,
                    [&] { return rounds_ended_ >= round || leaving_; });
  return rounds_ended_ >= round ? last_round_ : NotOwnerError(system, "");
}

absl::Status Membership::standing() const {
  const std::lock_guard lock(mutex_);
  if (Clock::now() < lease_end_) {
    return absl::OkStatus();
  }
  return Error(Reason::kUnavailable,
               fmt::format("this server could not renew its lease: {}",
                           last_round_.ok() ? "the store has not answered yet"
                                            : MessageOf(last_round_)));
}

std::optional<Tenure> Membership::TenureOf(std::string_view system) const {
  const std::lock_guard lock(mutex_);
  const auto found = tenures_.find(system);
  if (found == tenures_.end() || Clock::now() >= lease_end_) {
    return std::nullopt;
  }
  return found->second;
}

storage::Roster Membership::roster() const {
  const std::lock_guard lock(mutex_);
  return roster_;
}

void Membership::MakeRounds() {
  for (absl::Status before;;) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, kRoundInterval,
                        [&] { return round_requested_ || leaving_; });
      if (leaving_) {
        return;
      }
    }
    const absl::Status round = MakeRound();
    if (round.ok()) {
      WarnOfRisks();
    } else {
      // The others may have been cut off too. Their leases get time to revive,
      // or the first server to return would take everything.
      no_adoption_before_ = Clock::now() + 3 * kRoundInterval;
    }
    if (round != before && round.ok()) {
      spdlog::info("the lease is renewed again");
    } else if (round != before) {
      spdlog::error("cannot renew the lease: {}", MessageOf(round));
    }
    before = round;
    std::this_thread::sleep_for(kMinRoundInterval);
  }
}

absl::Status Membership::MakeRound() {
  std::unique_lock lock(mutex_);
  ++rounds_begun_;
  round_requested_ = false;
  const std::set<std::string> wanted = std::exchange(wanted_, {});
  lock.unlock();

  const Clock::time_point begun = Clock::now();
  absl::StatusOr<storage::Roster> roster = RenewAndPlace(wanted);

  lock.lock();
  last_round_ = roster.status();
  if (roster.ok()) {
    roster_ = *std::move(roster);
    UpdateTenures();
    lease_end_ = begun + kLeaseTerm;
  }
  ++rounds_ended_;
  changed_.notify_all();
  return last_round_;
}

absl::StatusOr<storage::Roster> Membership::RenewAndPlace(
    const std::set<std::string>& wanted) {
  DQ_ASSIGN(storage::Roster roster, leases_.Renew());
  roster.owners.try_emplace(std::string(kDefaultSystem));
  for (const std::string& system : wanted) {
    if (roster.owners.size() < max_systems_) {
      roster.owners.try_emplace(system);
    }
  }
  const Clock::time_point now = Clock::now();
  if (now < no_adoption_before_) {
    return roster;
  }
  Moves moves = PlaceOrphans(roster);
  if (moves.empty() && now >= no_shedding_before_) {
    moves = ShedOne(roster, address_);
  }
  if (moves.empty()) {
    return roster;
  }
  no_shedding_before_ = now + kRoundInterval;
  for (const auto& [system, server] : moves) {
    {
      const std::lock_guard lock(mutex_);
      tenures_.erase(system);
    }
    DQ_TRY(leases_.Assign(system, server));
  }
  return leases_.Renew();
}

void Membership::UpdateTenures() {
  if (Clock::now() >= lease_end_) {
    tenures_.clear();
  }
  for (const auto& [system, owner] : roster_.owners) {
    if (owner == address_) {
      tenures_.try_emplace(system, Tenure{rounds_begun_});
    } else {
      tenures_.erase(system);
    }
  }
}

// Not just at the start: Patroni drops a lost standby from the settings, unless
// its synchronous mode is strict.
void Membership::WarnOfRisks() {
  if (Clock::now() < next_risk_check_) {
    return;
  }
  auto risks = leases_.ListRisks();
  if (!risks.ok()) {
    return;
  }
  for (const std::string& risk : *risks) {
    if (std::ranges::find(risks_, risk) == risks_.end()) {
      spdlog::warn("{}", risk);
    }
  }
  risks_ = *std::move(risks);
  next_risk_check_ = Clock::now() + kRiskCheckInterval;
}

}  // namespace deltaq::server
