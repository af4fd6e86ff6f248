#include "server/cluster/systems.h"

#include <atomic>
#include <map>
#include <optional>
#include <utility>

#include "base/mutex.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "model/rules/definition_rules.h"
#include "server/cluster/hosted_system.h"
#include "server/cluster/membership.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

using HostedSystems =
    std::map<std::string, std::shared_ptr<HostedSystem>, std::less<>>;

std::string_view OrDefault(std::string_view system) {
  return system.empty() ? kDefaultSystem : system;
}

}  // namespace

// A single server hosts every source system that exists. A server of a cluster
// hosts those that its Membership says it owns.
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
    HostedSystems systems;
    if (membership_) {
      DQ_TRY(membership_->Join(address));
    } else {
      DQ_ASSIGN(systems, LoadAll());
    }
    const MutexLock lock(mutex_);
    address_ = address;
    hosted_ = std::move(systems);
    if (phase_ == Phase::kStarting) {
      phase_ = Phase::kServing;
    }
    return absl::OkStatus();
  }

  void Stop() {
    HostedSystems systems;
    {
      const MutexLock lock(mutex_);
      phase_ = Phase::kStopped;
      systems.swap(hosted_);
    }
    for (const auto& [system, hosted] : systems) {
      hosted->Close();
    }
    if (membership_) {
      membership_->Leave();
    }
  }

  absl::StatusOr<std::shared_ptr<Engine>> Find(std::string_view system,
                                               bool create) {
    DQ_TRY(CheckName("source system", system));
    DQ_TRY(CheckServing());
    if (!TermOf(system)) {
      DQ_TRY(AskCluster(system, create));
    }
    DQ_ASSIGN(const auto hosted, Host(system, create));
    return hosted->Load();
  }

  std::shared_ptr<Engine> FindLoaded(std::string_view system) const {
    const MutexLock lock(mutex_);
    const auto found = hosted_.find(system);
    if (found == hosted_.end() || found->second->term() != TermOf(system)) {
      return nullptr;
    }
    return found->second->engine();
  }

  HostedSystems hosted_systems() const {
    const MutexLock lock(mutex_);
    return hosted_;
  }

  storage::Roster roster() const {
    if (membership_) {
      return membership_->roster();
    }
    const MutexLock lock(mutex_);
    storage::Roster roster{.servers = {address_}};
    for (const auto& [system, hosted] : hosted_) {
      roster.owners[system] = address_;
    }
    return roster;
  }

  absl::Status readiness() const {
    DQ_TRY(CheckServing());
    if (membership_) {
      DQ_TRY(membership_->lease_status());
    }
    for (const auto& [system, hosted] : hosted_systems()) {
      DQ_TRY(hosted->CheckTrouble());
    }
    return absl::OkStatus();
  }

  void FollowRoster() {
    if (!membership_) {
      return;
    }
    for (const auto& [system, hosted] : hosted_systems()) {
      CloseIfTermEnded(system);
    }
    for (const auto& [system, owner] : membership_->roster().owners) {
      if (TermOf(system)) {
        Host(system, /*create=*/false).IgnoreError();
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

  absl::StatusOr<HostedSystems> LoadAll() const {
    DQ_ASSIGN(std::vector<std::string> names,
              environment_.store->ListSystems());
    names.emplace_back(kDefaultSystem);
    HostedSystems systems;
    for (const std::string& name : names) {
      const auto entry =
          systems
              .emplace(name, std::make_shared<HostedSystem>(environment_, name,
                                                            OwnershipTerm{}))
              .first;
      DQ_TRY(entry->second->Load().status());
    }
    return systems;
  }

  // Returns OK if a new roster gives the system to this server.
  absl::Status AskCluster(std::string_view system, bool create) {
    DQ_TRY(membership_->RefreshRoster(system, create));
    if (TermOf(system)) {
      return absl::OkStatus();
    }
    const storage::Roster roster = membership_->roster();
    const auto found = roster.owners.find(system);
    if (found != roster.owners.end()) {
      const MutexLock lock(mutex_);
      return NotOwnerError(system,
                           found->second == address_ ? "" : found->second);
    }
    // A later heartbeat may have lost a new system that had no owner yet.
    return create && roster.owners.size() < max_systems_
               ? NotOwnerError(system, "")
               : NoSuchSystemError(system, create);
  }

  absl::Status NoSuchSystemError(std::string_view system, bool create) const {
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

  // A single server owns everything, in one endless term.
  std::optional<OwnershipTerm> TermOf(std::string_view system) const {
    return membership_ ? membership_->TermOf(system) : OwnershipTerm{};
  }

  // Returns the HostedSystem of the present term, and creates it if necessary.
  absl::StatusOr<std::shared_ptr<HostedSystem>> Host(std::string_view system,
                                                     bool create) {
    CloseIfTermEnded(system);
    const MutexLock lock(mutex_);
    DQ_TRY(CheckServing());
    const std::optional<OwnershipTerm> term = TermOf(system);
    const auto found = hosted_.find(system);
    if (found != hosted_.end() && found->second->term() == term) {
      return found->second;
    }
    if (found != hosted_.end() || !term) {
      return NotOwnerError(system, "");
    }
    if (!membership_ && (!create || hosted_.size() >= max_systems_)) {
      return NoSuchSystemError(system, create);
    }
    const std::string name(system);
    return hosted_[name] =
               std::make_shared<HostedSystem>(environment_, name, *term);
  }

  void CloseIfTermEnded(std::string_view system) {
    HostedSystems::node_type entry;
    {
      const MutexLock lock(mutex_);
      const auto found = hosted_.find(system);
      if (found == hosted_.end() || found->second->term() == TermOf(system)) {
        return;
      }
      entry = hosted_.extract(found);
    }
    entry.mapped()->Close();
    spdlog::info("no longer serving source system {}", system);
  }

  const Environment environment_;
  const size_t max_systems_;
  std::optional<Membership> membership_;

  mutable Mutex mutex_;
  // It changes only while the mutex is held.
  std::atomic<Phase> phase_ = Phase::kStarting;
  std::string address_ ABSL_GUARDED_BY(mutex_);
  HostedSystems hosted_ ABSL_GUARDED_BY(mutex_);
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
  if (std::shared_ptr<Engine> engine = FindLoaded(system)) {
    return engine;
  }
  return state_->Find(OrDefault(system), /*create=*/false);
}

absl::StatusOr<std::shared_ptr<Engine>> Systems::FindOrCreate(
    std::string_view system) {
  return state_->Find(OrDefault(system), /*create=*/true);
}

std::shared_ptr<Engine> Systems::FindLoaded(std::string_view system) const {
  return state_->FindLoaded(OrDefault(system));
}

std::vector<std::string> Systems::loaded() const {
  std::vector<std::string> names;
  for (const auto& [system, hosted] : state_->hosted_systems()) {
    if (FindLoaded(system)) {
      names.push_back(system);
    }
  }
  return names;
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
  for (const auto& [system, hosted] : state_->hosted_systems()) {
    hosted->Tick();
  }
}

}  // namespace deltaq::server
