#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace deltaq::storage {

// The live servers and what each owns, at one moment. A server is known by its
// address.
struct Roster {
  // The servers whose leases have not expired, sorted.
  std::vector<std::string> servers;
  // Every source system with its owner: one of `servers`, or empty.
  std::map<std::string, std::string, std::less<>> owners;
};

// One server's membership in the cluster around a store. Leases only decide who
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

  // Extends the lease to one term from now, even if it had expired.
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
