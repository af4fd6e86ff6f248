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
  // In the whole store.
  size_t max_systems = 256;
};

// The source systems that this server owns, each with its engine. Thread-safe.
// Only the calls that say so may block.
//
// An engine can close at any moment, so find it anew for each call.
class Systems {
 public:
  struct Owned {
    std::string name;
    std::shared_ptr<Engine> engine;
  };

  struct Server {
    std::string address;
    std::vector<std::string> systems;
  };

  // Does no I/O. Until Start has succeeded, finding fails with kUnavailable.
  Systems(Environment environment, SystemsOptions options);
  // Stops.
  ~Systems();

  // Call it once, with the address at which clients reach this server. A single
  // server loads every system, and fails if one is damaged. A server of a
  // cluster joins it, and renews its lease on a thread of its own. Blocks.
  absl::Status Start(const std::string& address);

  // Closes every engine, and hands the systems to the other servers at once.
  // Finding fails with a retryable error from then on. Blocks.
  void Stop();

  // The system's engine, loaded anew if it had closed. Fails with
  // kInvalidArgument for a bad name, kUnknownSystem, kNotOwner with the owner's
  // address, or whatever kept the engine from loading. Blocks.
  absl::StatusOr<std::shared_ptr<Engine>> Find(std::string_view system);

  // As Find, but creates an unknown system, or fails with kLimitExceeded. For
  // ApplySource alone. Blocks.
  absl::StatusOr<std::shared_ptr<Engine>> FindOrCreate(std::string_view system);

  // The engine if it is ready for calls. If it is null, Find tells more.
  std::shared_ptr<Engine> FindLoaded(std::string_view system) const;

  // The engines that are ready for calls, by name.
  std::vector<Owned> owned() const;

  // Every live server, by address, as of the last second or so.
  std::vector<Server> servers() const;

  // OK if this server can do its part, even if it owns nothing; else why not.
  absl::Status readiness() const;

  // Call it once a second. Posts each engine's Tick, loads what this server has
  // gained, and closes what it has lost. Failures go to the log.
  void Tick();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace deltaq::server
