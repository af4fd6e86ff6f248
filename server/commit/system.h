#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/commit/transaction.h"
#include "server/commit/watchers.h"
#include "server/commit/group_commit.h"

namespace deltaq::server {

// What all parts of an engine share. Thread-safe.
class System : public std::enable_shared_from_this<System> {
 public:
  // Recovers the store, and loads the catalog.
  static absl::StatusOr<std::shared_ptr<System>> Load(Environment environment,
                                                      const std::string& name);

  System(Environment environment, storage::Claim claim);

  const Environment& environment() const { return environment_; }
  const Limits& limits() const { return environment_.limits; }
  storage::ClaimedStore& store() { return store_; }
  Writer& writer() { return writer_; }

  // Fails all calls from now on. The way out for work that can neither finish
  // nor undo itself, since the next Load does one or the other.
  void Close();

  // Calls `read(catalog)`, which is brief and returns a Status or a StatusOr.
  template <typename Read>
  auto Look(Read read) -> decltype(read(std::declval<const Catalog&>())) {
    DQ_TRY(store_.CheckOpen());
    const std::lock_guard lock(catalog_mutex_);
    return read(std::as_const(catalog_));
  }
  absl::StatusOr<Source> FindSource(const std::string& name);
  absl::StatusOr<SubscriberSnapshot> FindSubscriber(const std::string& name);

  // They never change after Load.
  const stored::Epochs& epochs() const { return catalog_.epochs; }

  // Both block until the change is committed. See Operation.
  absl::Status Change(std::function<absl::Status(Transaction&)> apply);
  absl::Status ChangeAlone(std::function<absl::Status(Transaction&)> apply);

  // Refuses, for now, a DataSource that a large LUW is working on.
  absl::Status CheckUnlocked(const std::string& source);

  // Refuses what would need room on a full disk.
  absl::Status CheckSpace();

  std::shared_ptr<void> Watch(const std::string& subscription,
                              std::function<void()> wake);

  // The request counts as being read while the result is held.
  std::shared_ptr<void> BeginReading(RequestId request);
  bool IsBeingRead(RequestId request);

  // When the DataSource's first LUW after a position was pushed, if it has one.
  absl::StatusOr<std::optional<absl::Time>> TimeAfter(SourceId source,
                                                      Position after);

  // When Engine::Tick, which alone uses this, last did its rarer work.
  struct Schedule {
    absl::Time clean_up;
    absl::Time expiry = absl::InfinitePast();
  } last;

 private:
  absl::Status Recover();
  std::vector<absl::Status> Commit(std::span<Operation> group);

  const Environment environment_;
  storage::ClaimedStore store_;
  Writer writer_;
  Watchers watchers_;

  // Only the writer changes the catalog, so it reads without the mutex.
  std::mutex catalog_mutex_;
  Catalog catalog_;

  std::mutex notes_mutex_;
  std::map<RequestId, std::weak_ptr<void>> readers_;
  // Spares a status call one read for each backlog.
  std::map<std::pair<SourceId, Position>, absl::Time> times_after_;
};

}  // namespace deltaq::server
