#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "server/commit/group_commit.h"
#include "server/commit/recovery.h"

namespace deltaq::server {

// One loaded source system: what all calls of an engine share. Thread-safe.
class System : public std::enable_shared_from_this<System> {
 public:
  // Claims the source system in the store, and recovers it.
  static absl::StatusOr<std::shared_ptr<System>> Load(Environment environment,
                                                      const std::string& name);

  System(Environment environment, std::unique_ptr<storage::ClaimedStore> store,
         Recovered recovered);

  const Environment& environment() const { return environment_; }
  const Limits& limits() const { return environment_.limits; }
  const stored::Epochs& epochs() const { return epochs_; }
  storage::ClaimedStore& store() { return *store_; }
  RowStore& rows() { return rows_; }
  GroupCommit& group_commit() { return group_commit_; }

  // Makes all calls fail from now on. Work that can neither finish nor undo
  // itself calls this, because the next Load does one or the other.
  void Close();

  // Returns `read(catalog)`, which is a Status or a StatusOr. Commits wait
  // meanwhile, so `read` must be brief.
  template <typename Read>
  auto ReadCatalog(Read read)
      -> decltype(read(std::declval<const Catalog&>())) {
    DQ_TRY(store_->CheckOpen());
    return group_commit_.ReadCatalog(std::move(read));
  }
  // These return copies from the catalog.
  absl::StatusOr<Source> FindSource(const std::string& name);
  absl::StatusOr<SubscriberWithSources> FindSubscriber(
      const std::string& name, CopiedSources which = CopiedSources::kAll);

  // These run an Operation, and block until it is committed.
  absl::Status Change(std::function<absl::Status(Transaction&)> apply);
  absl::Status ChangeAlone(std::function<absl::Status(Transaction&)> apply);

  // Returns a retryable error while a large LUW works on the DataSource.
  absl::Status CheckUnlocked(const std::string& source);

  // Returns a retryable error while the server's budget lacks that many bytes.
  absl::StatusOr<ByteBudget::Lease> LeaseMemory(size_t bytes) const;

  // Returns a retryable error while the disk is full.
  absl::Status CheckSpace();
  bool SpaceIsLow() const {
    return store_->space().level != storage::Space::Level::kAmple;
  }

  // The request counts as being read for as long as the result is held.
  std::shared_ptr<void> BeginReading(RequestId request);
  bool IsBeingRead(RequestId request);

  // When the DataSource's first LUW after a position was pushed, if it has one.
  absl::StatusOr<std::optional<absl::Time>> TimeOfLuwAfter(SourceId source,
                                                           Position after);

 private:
  const Environment environment_;
  const std::unique_ptr<storage::ClaimedStore> store_;
  const stored::Epochs epochs_;
  RowStore rows_;
  GroupCommit group_commit_;

  Mutex mutex_;
  std::map<RequestId, std::weak_ptr<void>> readers_ ABSL_GUARDED_BY(mutex_);
  // A cache, without which each status call would read each backlog's start.
  std::map<std::pair<SourceId, Position>, absl::Time> luw_times_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
