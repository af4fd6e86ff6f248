#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"

namespace deltaq::storage {
class Leases;
}

namespace deltaq::server {

// The source system that always exists, and that an empty name stands for.
inline constexpr std::string_view kDefaultSystem = "default";

struct SystemsOptions {
  // Shares the source systems with other servers, and outlives the Systems.
  // Null for a single server, which owns them all.
  storage::Leases* leases = nullptr;
  // The limit on source systems in the whole store, not on each server.
  size_t max_systems = 256;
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

  // Does no I/O. Until Start has succeeded, Find fails with kUnavailable.
  Systems(Environment environment, SystemsOptions options);
  // Calls Stop.
  ~Systems();

  // Call it once, with the address at which clients reach this server. A single
  // server loads every system, and fails if one is damaged. A server of a
  // cluster joins it, and renews its lease on a thread of its own. Blocks.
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

  // Returns OK if this server can serve what it owns, even if that is nothing.
  // Otherwise it returns the cause.
  absl::Status readiness() const;

  // Call it once a second. Posts each engine's Tick, loads what this server has
  // gained, and closes what it has lost. Failures go to the log.
  void Tick();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace deltaq::server
