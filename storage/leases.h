#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace deltaq::storage {

// One of a cluster's databases.
struct DatabaseEntry {
  std::string name;
  // Drawn at random when its store was created. It is never 0.
  uint64_t id = 0;
  // Without a password.
  std::string url;
};

// Names one attempt to move a source system to another database.
enum class MoveId : uint64_t {};

// Where a source system was after so many moves. Of two places of one system,
// that with more moves is the later.
struct Place {
  std::string database;
  uint64_t moves = 0;
};

// What one database knows at one moment: the live servers, what each owns in
// it, and where other source systems are. A server is known by its address.
struct Roster {
  template <typename Value>
  using BySystem = std::map<std::string, Value, std::less<>>;

  // The servers whose leases have not expired, sorted.
  std::vector<std::string> servers;
  // Every source system in the database with its owner: one of `servers`, or
  // empty.
  BySystem<std::string> owners;
  // Those systems, and all that have left the database or were ever to come.
  BySystem<Place> places;
  // The moves that have begun, out of this database and into it.
  BySystem<MoveId> departures;
  BySystem<MoveId> arrivals;
  // A move has left keys behind, which are yet to be deleted.
  bool has_leftovers = false;
  // Empty until the cluster gets its second database.
  std::vector<DatabaseEntry> databases;
};

// One server's membership in one database of a cluster. Leases only decide who
// should claim a source system. What keeps its data safe is the claim, so a
// lease that is wrong or lost costs time and nothing else.
//
// Not thread-safe. Calls may block, but never behind a commit.
class Leases {
 public:
  virtual ~Leases() = default;

  // Starts the lease. An earlier process with the same address loses its own,
  // and leaves its source systems to this one.
  virtual absl::Status Join(const std::string& address,
                            std::chrono::milliseconds term) = 0;

  // Extends the lease to one term from now, even if it had expired. It lasts
  // only half as long if the database sees this server's connection end.
  virtual absl::StatusOr<Roster> Renew() = 0;

  // Gives a source system, which may be new, to a server. Does nothing if it
  // belongs to a live server other than this one.
  virtual absl::Status Assign(const std::string& system,
                              const std::string& server) = 0;

  // Ends the lease.
  virtual absl::Status Leave() = 0;

  // Returns a sentence for each way in which the store, as it is set up now,
  // could lose an acknowledged commit.
  virtual absl::StatusOr<std::vector<std::string>> ListRisks() = 0;
};

}  // namespace deltaq::storage
