#include "server/cluster/systems.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/mutex.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "model/rules/definition_rules.h"
#include "model/wire/wire.h"
#include "server/cluster/databases.h"
#include "server/cluster/hosted_system.h"
#include "server/cluster/system_move.h"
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
// hosts those that it owns in the databases that hold them.
class Systems::State {
 public:
  State(Environment environment, SystemsOptions options)
      : environment_(std::move(environment)),
        max_systems_(options.max_systems),
        databases_(options.databases),
        check_(std::move(options.check)) {}

  absl::Status Start(const std::string& address) {
    HostedSystems systems;
    if (databases_ != nullptr) {
      DQ_TRY(databases_->Join(address));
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
      if (move_ != nullptr) {
        move_->Cancel();
      }
    }
    for (const auto& [system, hosted] : systems) {
      hosted->Close();
    }
    if (databases_ != nullptr) {
      databases_->Leave();
    }
  }

  absl::StatusOr<std::shared_ptr<Engine>> Find(std::string_view system,
                                               bool create) {
    DQ_TRY(CheckName("source system", system));
    DQ_TRY(CheckServing());
    if (!MayClaim(system)) {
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

  // Returns the databases once Start has succeeded, and until then none.
  std::vector<Database*> databases() const {
    const MutexLock lock(mutex_);
    return databases_ == nullptr || address_.empty() ? std::vector<Database*>()
                                                     : databases_->all();
  }

  // Returns the live servers and the owners, of all databases together.
  storage::Roster roster() const {
    if (databases_ != nullptr) {
      return databases().empty() ? storage::Roster()
                                 : databases_->MergeRosters();
    }
    const MutexLock lock(mutex_);
    storage::Roster roster{.servers = {address_}};
    for (const auto& [system, hosted] : hosted_) {
      roster.owners[system] = address_;
    }
    return roster;
  }

  std::vector<DatabaseStatus> DescribeDatabases() const {
    const std::vector<Database*> all = databases();
    std::map<std::string, std::set<std::string>> held;
    for (Database* database : all) {
      const auto roster = database->membership().roster();
      for (const auto& [system, place] : roster->places) {
        held[databases_->Locate(system).name()].insert(system);
      }
    }
    std::vector<DatabaseStatus> described;
    for (const Database* database : all) {
      const std::set<std::string>& systems = held[database->name()];
      described.push_back({database->name(),
                           {systems.begin(), systems.end()},
                           database->trouble()});
    }
    return described;
  }

  // One database's outage must not take every server out of its load balancer.
  absl::Status readiness() const {
    DQ_TRY(CheckServing());
    const std::vector<Database*> all = databases();
    std::set<const Database*> ignored;
    for (const Database* database : all) {
      if (!database->trouble().ok()) {
        ignored.insert(database);
      }
    }
    if (!all.empty() && ignored.size() == all.size()) {
      DQ_TRY(all.front()->membership().lease_status());
      ignored.clear();
    }
    for (const auto& [system, hosted] : hosted_systems()) {
      if (ignored.empty() || !ignored.contains(&databases_->Locate(system))) {
        DQ_TRY(hosted->CheckTrouble());
      }
    }
    return absl::OkStatus();
  }

  void FollowRosters() {
    if (databases_ == nullptr) {
      return;
    }
    for (const auto& [system, hosted] : hosted_systems()) {
      CloseIfTermEnded(system);
    }
    for (const auto& [system, owner] : roster().owners) {
      if (TermOf(system)) {
        Host(system, /*create=*/false).IgnoreError();
      }
    }
  }

  // A server that has been held up must not take back what it may have lost.
  bool MayClaim(std::string_view system) const {
    return databases_ == nullptr ||
           (TermOf(system) &&
            databases_->Locate(system).membership().holds_lease());
  }

  absl::StatusOr<bool> AddDatabase(const std::string& name,
                                   const std::string& url) {
    DQ_TRY(CheckCluster());
    return databases_->Add(name, url);
  }

  absl::StatusOr<v1::MoveSystemResponse> Move(const std::string& system,
                                              const std::string& database) {
    DQ_TRY(CheckCluster());
    DQ_ASSIGN(Database * target, databases_->Find(database));
    DQ_ASSIGN(const auto engine, Find(system, /*create=*/false));
    Database& source = databases_->Locate(system);
    v1::MoveSystemResponse response;
    if (&source == target) {
      return response;
    }
    DQ_ASSIGN(SystemMove * move, BeginMove(system, source, *target, *engine));
    const absl::StatusOr<SystemMove::Moved> moved = move->Run();
    {
      const MutexLock lock(mutex_);
      move_.reset();
    }
    DQ_TRY(moved.status());
    // The move stands even if this fails.
    Find(system, /*create=*/false).IgnoreError();
    response.set_moved(true);
    response.set_copied_bytes(moved->copied_bytes);
    *response.mutable_pause() = ToWire(
        absl::FromChrono(std::chrono::steady_clock::now() - moved->paused_at));
    return response;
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

  absl::Status CheckCluster() const {
    DQ_TRY(CheckServing());
    return databases_ != nullptr
               ? absl::OkStatus()
               : Error(Reason::kUnsupported,
                       "this server keeps its data in its own folder; only a "
                       "cluster on PostgreSQL has databases");
  }

  absl::StatusOr<SystemMove*> BeginMove(const std::string& system,
                                        Database& source, Database& target,
                                        Engine& engine) {
    const MutexLock lock(mutex_);
    DQ_TRY(CheckServing());
    if (move_ != nullptr) {
      return Error(Reason::kOverloaded,
                   "this server is still making another move; try again when "
                   "that has ended");
    }
    move_ = std::make_unique<SystemMove>(
        *databases_, source, target, engine,
        SystemMove::Options{.system = system,
                            .owner = address_,
                            .id = storage::MoveId{environment_.random()},
                            .check = check_});
    return move_.get();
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
    // Each new roster may tell of a later move.
    Database* holder = &databases_->Locate(system);
    for (const Database* asked = nullptr; asked != holder;) {
      DQ_TRY(holder->membership().RefreshRoster(create ? system : ""));
      asked = std::exchange(holder, &databases_->Locate(system));
    }
    if (TermOf(system)) {
      return absl::OkStatus();
    }
    const auto roster = holder->membership().roster();
    if (const auto found = roster->owners.find(system);
        found != roster->owners.end()) {
      const MutexLock lock(mutex_);
      return NotOwnerError(system,
                           found->second == address_ ? "" : found->second);
    }
    if (roster->places.contains(system) ||
        holder->name() != storage::kFirstDatabase) {
      return Error(Reason::kUnavailable,
                   fmt::format("source system {} is on its way to another "
                               "database; try again",
                               system));
    }
    // A later heartbeat may have lost a new system that had no owner yet.
    return create && roster->places.size() < max_systems_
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
    return databases_ == nullptr
               ? OwnershipTerm{}
               : databases_->Locate(system).membership().TermOf(system);
  }

  // Returns the HostedSystem of the present term, and creates it if necessary.
  absl::StatusOr<std::shared_ptr<HostedSystem>> Host(std::string_view system,
                                                     bool create) {
    CloseIfTermEnded(system);
    const MutexLock lock(mutex_);
    DQ_TRY(CheckServing());
    Environment environment = environment_;
    std::optional<OwnershipTerm> term = OwnershipTerm{};
    if (databases_ != nullptr) {
      Database& database = databases_->Locate(system);
      term = database.membership().TermOf(system);
      environment.store = &database.store();
      environment.large_steps = &database.large_steps();
    }
    const auto found = hosted_.find(system);
    if (found != hosted_.end() && found->second->term() == term) {
      return found->second;
    }
    if (found != hosted_.end() || !term) {
      return NotOwnerError(system, "");
    }
    if (databases_ == nullptr && (!create || hosted_.size() >= max_systems_)) {
      return NoSuchSystemError(system, create);
    }
    const std::string name(system);
    return hosted_[name] = std::make_shared<HostedSystem>(
               std::move(environment), name, *term);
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
  Databases* const databases_;
  const storage::SystemCheck check_;

  mutable Mutex mutex_;
  // It changes only while the mutex is held.
  std::atomic<Phase> phase_ = Phase::kStarting;
  std::string address_ ABSL_GUARDED_BY(mutex_);
  HostedSystems hosted_ ABSL_GUARDED_BY(mutex_);
  // Null unless a move is running.
  std::unique_ptr<SystemMove> move_ ABSL_GUARDED_BY(mutex_);
};

Systems::Systems(Environment environment, SystemsOptions options)
    : state_(std::make_unique<State>(std::move(environment),
                                     std::move(options))) {}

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

std::vector<Systems::DatabaseStatus> Systems::databases() const {
  return state_->DescribeDatabases();
}

bool Systems::has_slow_database() const {
  const std::vector<Database*> all = state_->databases();
  return all.size() > 1 && std::ranges::any_of(all, &Database::is_slow);
}

absl::StatusOr<bool> Systems::AddDatabase(const std::string& name,
                                          const std::string& url) {
  return state_->AddDatabase(name, url);
}

absl::StatusOr<v1::MoveSystemResponse> Systems::Move(
    std::string_view system, const std::string& database) {
  return state_->Move(std::string(OrDefault(system)), database);
}

absl::Status Systems::readiness() const { return state_->readiness(); }

void Systems::Tick() {
  state_->FollowRosters();
  for (const auto& [system, hosted] : state_->hosted_systems()) {
    if (hosted->engine() != nullptr || state_->MayClaim(system)) {
      hosted->Tick();
    }
  }
}

}  // namespace deltaq::server
