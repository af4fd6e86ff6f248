#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/cluster/databases.h"
#include "server/engine/engine.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// One move of a source system to another database, which its owner makes while
// the engine serves. It copies every key, and then again and again those that
// have changed meanwhile. Commits wait only for the last few changes: once to
// get a copy of one moment, which is checked, and once for the handover.
//
// storage/postgres/directory.h has the steps that make it safe to stop
// anywhere.
class SystemMove {
 public:
  struct Options {
    std::string system;
    // This server's address.
    std::string owner;
    storage::MoveId id{};
    storage::SystemCheck check;
  };
  struct Moved {
    uint64_t copied_bytes = 0;
    // Since then, the system has committed nothing.
    std::chrono::steady_clock::time_point paused_at;
  };

  // REQUIRES: `engine` serves the system from `source`, which is not `target`.
  SystemMove(const Databases& databases, Database& source, Database& target,
             Engine& engine, Options options);

  // On success the engine is closed, and the rosters show the new place. After
  // an error, the databases' upkeep finishes or undoes the move. Blocks.
  // REQUIRES: it is called once, and no other move of the system is running.
  absl::StatusOr<Moved> Run();

  // Makes Run fail soon. Any thread may call it.
  void Cancel();

 private:
  absl::Status CopyAndHandOver(const storage::Claim& claim);
  absl::StatusOr<storage::ClaimedStore*> BeginArrival(uint64_t moves);
  // Copies changes until few are left. Then it holds the commits, and copies
  // those too.
  absl::Status CatchUpAndHold(storage::ClaimedStore& original,
                              storage::ClaimedStore& copy);
  // Returns the bytes that it has written.
  absl::StatusOr<uint64_t> CopyChanges(storage::ClaimedStore& original,
                                       storage::ClaimedStore& copy);

  const Databases& databases_;
  Database& source_;
  Database& target_;
  Engine& engine_;
  const Options options_;
  Moved moved_;

  Mutex mutex_;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<storage::ClaimedStore> copy_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
