#pragma once

#include <deque>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "server/commit/operation.h"

namespace deltaq::server {

// The operations that wait for a commit, and the DataSources' locks. Not
// thread-safe.
//
// An operation that waits for a lock holds up no push to another DataSource.
// But none of its DataSources is locked again before it has had its turn, so
// nothing is overtaken for ever.
class OperationQueue {
 public:
  void Add(Operation operation) { ready_.push_back(std::move(operation)); }
  // Returns false if the operation has been taken already.
  bool Withdraw(const void* owner);

  // If not, TakeGroup returns nothing.
  bool has_ready() const { return !ready_.empty(); }
  // Takes operations in their order until they have `max_bytes`, and locks what
  // they lock.
  std::vector<Operation> TakeGroup(size_t max_bytes);

  // Whether an operation that needs this would wait for a lock.
  bool IsLocked(const std::string& source, Operation::Access access) const;
  // These two are for the holder of the locks.
  void AllowAccessByKey(std::span<const std::string> sources);
  void Unlock(std::span<const std::string> sources);

  // A caller who cannot wait here keeps its turn with this. Nobody locks the
  // DataSource until EndReservation, or else until the second Tick from now.
  void Reserve(const std::string& source) { reserved_ticks_[source] = 2; }
  void EndReservation(const std::string& source);
  void EndAllReservations();
  void Tick();

  // Locks the DataSources for a large LUW that a restart has interrupted.
  void Lock(std::span<const std::string> sources);

 private:
  bool MustWait(const Operation& operation) const;
  void ReviewHeldUp();

  std::deque<Operation> ready_;
  // These came before all ready ones.
  std::vector<Operation> held_up_;
  // The DataSources that they name.
  std::set<std::string> awaited_;
  // For each locked DataSource, whether it allows access by key.
  std::map<std::string, bool> locks_;
  std::map<std::string, int> reserved_ticks_;
};

}  // namespace deltaq::server
