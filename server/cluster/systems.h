#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

class Databases;

// The source system that always exists, and that an empty name stands for.
inline constexpr std::string_view kDefaultSystem = "default";

struct SystemsOptions {
  // A cluster's databases, which take the place of the environment's store and
  // outlive the Systems. Null for a single server, which owns every system.
  Databases* databases = nullptr;
  // The limit on source systems in the whole cluster, not on each server.
  size_t max_systems = 256;
  // The copy of a source system must pass this before it replaces the original.
  storage::SystemCheck check;
};

// The source systems that this server owns, each with its engine. Thread-safe.
// Only the calls that say so may block.
//
// An engine can close at any moment, so look it up again for each call.
class Systems {
 public:
  struct Server {
    std::string address;
    std::vector<std::string> systems;
  };

  struct DatabaseStatus {
    std::string name;
    // As far as this server last knew.
    std::vector<std::string> systems;
    // Why this server cannot use the database.
    absl::Status trouble;
  };

  // Does no I/O. Until Start has succeeded, Find fails with kUnavailable.
  Systems(Environment environment, SystemsOptions options);
  // Calls Stop.
  ~Systems();

  // Call it once, with the address at which clients reach this server. A single
  // server loads every system, and fails if one is damaged. A server of a
  // cluster joins it, and renews its leases on threads of their own. Blocks.
  absl::Status Start(const std::string& address);

  // Closes every engine, and hands the systems to the other servers at once.
  // Find fails with a retryable error from then on. Blocks.
  void Stop();

  // Returns the system's engine, and reloads it if it has closed. Fails with
  // kInvalidArgument for a bad name, kUnknownSystem, kNotOwner with the owner's
  // address, or whatever kept the engine from loading. Blocks.
  absl::StatusOr<std::shared_ptr<Engine>> Find(std::string_view system);

  // As Find, but creates an unknown system, or fails with kLimitExceeded. Only
  // ApplySource uses it. Blocks.
  absl::StatusOr<std::shared_ptr<Engine>> FindOrCreate(std::string_view system);

  // Returns the engine if it is ready for calls. Otherwise it returns null, and
  // Find can tell why.
  std::shared_ptr<Engine> FindLoaded(std::string_view system) const;

  // Returns the names of the systems whose engines are ready, in order.
  std::vector<std::string> loaded() const;

  // Returns every live server, ordered by address. The list may be about a
  // second old.
  std::vector<Server> servers() const;

  // Returns a cluster's databases, ordered by name.
  std::vector<DatabaseStatus> databases() const;

  // Returns whether calls are waiting for one of several databases longer than
  // they should.
  bool has_slow_database() const;

  // Returns false if the cluster had the database already. Blocks.
  absl::StatusOr<bool> AddDatabase(const std::string& name,
                                   const std::string& url);

  // Moves a system that this server owns, or fails as Find does. A server makes
  // one move at a time. Blocks until the new database serves the system.
  absl::StatusOr<v1::MoveSystemResponse> Move(std::string_view system,
                                              const std::string& database);

  // Returns OK if this server can serve what it owns, even if that is nothing.
  // Otherwise it returns the cause. Databases in trouble count only if all are.
  absl::Status readiness() const;

  // Call it once a second. Posts each engine's Tick, loads what this server has
  // gained, and closes what it has lost. Failures go to the log.
  void Tick();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace deltaq::server
