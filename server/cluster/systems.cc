#include "server/cluster/systems.h"

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "model/rules/definition_rules.h"
#include "server/cluster/membership.h"
#include "server/cluster/seat.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

using Seats = std::map<std::string, std::shared_ptr<Seat>, std::less<>>;

std::string_view OrDefault(std::string_view system) {
  return system.empty() ? kDefaultSystem : system;
}

}  // namespace

// A single server has a seat for every system that exists. In a cluster, the
// seats follow what the membership owns.
class Systems::State {
 public:
  State(Environment environment, SystemsOptions options)
      : environment_(std::move(environment)),
        max_systems_(options.max_systems) {
    if (options.leases != nullptr) {
      membership_.emplace(*options.leases, max_systems_);
    }
  }

  absl::Status Start(const std::string& address) {
    Seats seats;
    if (membership_) {
      DQ_TRY(membership_->Join(address));
    } else {
      DQ_ASSIGN(seats, LoadAll());
    }
    const std::lock_guard lock(mutex_);
    address_ = address;
    seats_ = std::move(seats);
    if (phase_ == Phase::kStarting) {
      phase_ = Phase::kServing;
    }
    return absl::OkStatus();
  }

  void Stop() {
    std::unique_lock lock(mutex_);
    phase_ = Phase::kStopped;
    const Seats seats = std::exchange(seats_, {});
    lock.unlock();
    for (const auto& [system, seat] : seats) {
      seat->Vacate();
    }
    if (membership_) {
      membership_->Leave();
    }
  }

  absl::StatusOr<std::shared_ptr<Engine>> Find(std::string_view system,
                                               bool create) {
    DQ_TRY(CheckName("source system", system));
    DQ_TRY(CheckServing());
    if (!TenureOf(system)) {
      DQ_TRY(AskCluster(system, create));
    }
    DQ_ASSIGN(const auto seat, TakeSeat(system, create));
    return seat->Load();
  }

  std::shared_ptr<Engine> FindLoaded(std::string_view system) const {
    const std::lock_guard lock(mutex_);
    const auto found = seats_.find(system);
    if (found == seats_.end() || found->second->tenure() != TenureOf(system)) {
      return nullptr;
    }
    return found->second->engine();
  }

  Seats seats() const {
    const std::lock_guard lock(mutex_);
    return seats_;
  }

  storage::Roster roster() const {
    if (membership_) {
      return membership_->roster();
    }
    const std::lock_guard lock(mutex_);
    storage::Roster roster{.servers = {address_}};
    for (const auto& [system, seat] : seats_) {
      roster.owners[system] = address_;
    }
    return roster;
  }

  absl::Status readiness() const {
    DQ_TRY(CheckServing());
    if (membership_) {
      DQ_TRY(membership_->standing());
    }
    for (const auto& [system, seat] : seats()) {
      DQ_TRY(seat->fault());
    }
    return absl::OkStatus();
  }

  void FollowRoster() {
    if (!membership_) {
      return;
    }
    for (const auto& [system, seat] : seats()) {
      VacateIfOutdated(system);
    }
    for (const auto& [system, owner] : membership_->roster().owners) {
      if (TenureOf(system)) {
        TakeSeat(system, /*create=*/false).IgnoreError();
      }
    }
  }

 private:
  enum class Phase : uint8_t { kStarting, kServing, kStopped };

  absl::Status CheckServing() const {
    if (phase_ == Phase::kServing) {
      return absl::OkStatus();
    }
    return Error(Reason::kUnavailable, phase_ == Phase::kStarting
                                           ? "the server is starting"
                                           : "the server is stopping");
  }

  absl::StatusOr<Seats> LoadAll() const {
    DQ_ASSIGN(std::vector<std::string> names,
              environment_.store->ListSystems());
    names.emplace_back(kDefaultSystem);
    Seats seats;
    for (const std::string& name : names) {
      const auto entry = seats
                             .emplace(name, std::make_shared<Seat>(
                                                environment_, name, Tenure{}))
                             .first;
      DQ_TRY(entry->second->Load().status());
    }
    return seats;
  }

  // OK if a fresh roster gives the system to this server.
  absl::Status AskCluster(std::string_view system, bool create) {
    DQ_TRY(membership_->Refresh(system, create));
    if (TenureOf(system)) {
      return absl::OkStatus();
    }
    const storage::Roster roster = membership_->roster();
    const auto found = roster.owners.find(system);
    if (found != roster.owners.end()) {
      return NotOwnerError(system,
                           found->second == address_ ? "" : found->second);
    }
    // A later round may have lost a new system that had no owner yet.
    return create && roster.owners.size() < max_systems_
               ? NotOwnerError(system, "")
               : Absent(system, create);
  }

  absl::Status Absent(std::string_view system, bool create) const {
    if (create) {
      return Error(Reason::kLimitExceeded,
                   fmt::format("cannot create source system {}: the limit is "
                               "{} source systems",
                               system, max_systems_));
    }
    return Error(Reason::kUnknownSystem,
                 fmt::format("there is no source system {}; check the name, or "
                             "create it by applying its first DataSource",
                             system));
  }

  // A single server has only one.
  std::optional<Tenure> TenureOf(std::string_view system) const {
    return membership_ ? membership_->TenureOf(system) : Tenure{};
  }

  // The seat of the present tenure.
  absl::StatusOr<std::shared_ptr<Seat>> TakeSeat(std::string_view system,
                                                 bool create) {
    VacateIfOutdated(system);
    const std::lock_guard lock(mutex_);
    DQ_TRY(CheckServing());
    const std::optional<Tenure> tenure = TenureOf(system);
    const auto found = seats_.find(system);
    if (found != seats_.end() && found->second->tenure() == tenure) {
      return found->second;
    }
    if (found != seats_.end() || !tenure) {
      return NotOwnerError(system, "");
    }
    if (!membership_ && (!create || seats_.size() >= max_systems_)) {
      return Absent(system, create);
    }
    const std::string name(system);
    return seats_[name] = std::make_shared<Seat>(environment_, name, *tenure);
  }

  void VacateIfOutdated(std::string_view system) {
    std::unique_lock lock(mutex_);
    const auto found = seats_.find(system);
    if (found == seats_.end() || found->second->tenure() == TenureOf(system)) {
      return;
    }
    const auto entry = seats_.extract(found);
    lock.unlock();
    entry.mapped()->Vacate();
    spdlog::info("no longer serving source system {}", system);
  }

  const Environment environment_;
  const size_t max_systems_;
  std::optional<Membership> membership_;

  mutable std::mutex mutex_;
  // Changes under the mutex.
  std::atomic<Phase> phase_ = Phase::kStarting;
  std::string address_;
  Seats seats_;
};

Systems::Systems(Environment environment, SystemsOptions options)
    : state_(std::make_unique<State>(std::move(environment), options)) {}

Systems::~Systems() { Stop(); }

absl::Status Systems::Start(const std::string& address) {
  DQ_TRY(state_->Start(address));
  Tick();
  return absl::OkStatus();
}

void Systems::Stop() { state_->Stop(); }

absl::StatusOr<std::shared_ptr<Engine>> Systems::Find(std::string_view system) {
  return state_->Find(OrDefault(system), /*create=*/false);
}

absl::StatusOr<std::shared_ptr<Engine>> Systems::FindOrCreate(
    std::string_view system) {
  return state_->Find(OrDefault(system), /*create=*/true);
}

std::shared_ptr<Engine> Systems::FindLoaded(std::string_view system) const {
  return state_->FindLoaded(OrDefault(system));
}

std::vector<Systems::Owned> Systems::owned() const {
  std::vector<Owned> owned;
  for (const auto& [system, seat] : state_->seats()) {
    if (std::shared_ptr<Engine> engine = FindLoaded(system)) {
      owned.push_back({system, std::move(engine)});
    }
  }
  return owned;
}

std::vector<Systems::Server> Systems::servers() const {
  const storage::Roster roster = state_->roster();
  std::vector<Server> servers;
  for (const std::string& address : roster.servers) {
    Server& server = servers.emplace_back(Server{address});
    for (const auto& [system, owner] : roster.owners) {
      if (owner == address) {
        server.systems.push_back(system);
      }
    }
  }
  return servers;
}

absl::Status Systems::readiness() const { return state_->readiness(); }

void Systems::Tick() {
  state_->FollowRoster();
  for (const auto& [system, seat] : state_->seats()) {
    seat->Tick();
  }
}

}  // namespace deltaq::server
