#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "storage/leases.h"
#include "storage/store.h"

namespace deltaq::storage::postgres {

class SessionPool;

// What one database knows of its cluster: the other databases, and the source
// systems that come and go. Thread-safe. Calls block, and what they write is a
// replicated commit.
//
// A move takes these steps. Only a system that is "here" can be claimed, and it
// is never that in two databases.
//
//   Step             Old database      New database
//   BeginDeparture   here, leaving
//   BeginArrival     here, leaving     arriving
//   (the copy)
//   HandOver         away              arriving
//   Admit            away              here
//
// HandOver decides the move. Whoever finds an arrival asks the old database for
// the outcome, and then calls Admit or DiscardArrival.
class Directory {
 public:
  enum class Outcome : uint8_t { kUndecided, kHandedOver, kAbandoned };

  explicit Directory(std::shared_ptr<SessionPool> pool)
      : pool_(std::move(pool)) {}

  // Adds the databases whose names are new to this one's list.
  absl::Status AddDatabases(std::span<const DatabaseEntry> databases);

  // Notes the move, in place of any earlier one. It is abandoned as soon as the
  // system is claimed again. Returns how often the system has moved before.
  absl::StatusOr<uint64_t> BeginDeparture(const Claim& claim, MoveId move);
  // Voids the claim, and gives the system to the database `target` for good.
  // Its keys become leftovers. After an error, the outcome is unknown.
  absl::Status HandOver(const Claim& claim, MoveId move,
                        const std::string& target);
  // Makes sure that the move is never handed over, unless it already was.
  absl::Status AbandonDeparture(const std::string& system, MoveId move);
  // Any answer but kUndecided is final.
  absl::StatusOr<Outcome> OutcomeOf(const std::string& system, MoveId move);

  // Returns a claim on an empty key space for the copy. `owner` is the server
  // that is to serve the system here. Fails while another arrival of the system
  // is unsettled, and if the system is known to have left `origin` since.
  absl::StatusOr<Claim> BeginArrival(const std::string& system, MoveId move,
                                     const Place& origin,
                                     const std::string& owner);
  // These two do nothing if the arrival is settled already.
  // REQUIRES: the move's outcome is kHandedOver, or kAbandoned for the second.
  absl::Status Admit(const std::string& system, MoveId move);
  absl::Status DiscardArrival(const std::string& system, MoveId move);

  // Deletes the keys that moves have left behind, in short steps, for as long
  // as `go_on` returns true between them.
  absl::Status DeleteLeftovers(const std::function<bool()>& go_on);

  // From now on, each call to the database fails after some seconds of silence.
  void BeginShutdown();

 private:
  const std::shared_ptr<SessionPool> pool_;
};

}  // namespace deltaq::storage::postgres
