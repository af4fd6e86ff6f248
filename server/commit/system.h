#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "server/commit/background_work.h"
#include "server/commit/group_commit.h"
#include "server/commit/readers.h"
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
  absl::Time load_time() const { return load_time_; }
  storage::ClaimedStore& store() { return *store_; }
  RowStore& rows() { return rows_; }
  GroupCommit& group_commit() { return group_commit_; }
  BackgroundWork& background() { return background_; }
  Readers& readers() { return readers_; }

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

  // A committed large LUW, whose rows are still to be applied.
  struct Application {
    std::shared_ptr<RowApplier> applier;
    // Its DataSources, which it has locked.
    std::vector<std::string> names;
    std::vector<SourceId> ids;
    // Optional. Is called at each pause and at the end, and kept until then.
    std::function<void()> on_stop;
  };
  // Applies the rows in the background while pushes go on, and then unlocks the
  // DataSources.
  void ApplyRows(Application application);

  // Returns what keeps the source system from working, if anything does. Never
  // blocks.
  absl::Status CheckTrouble();
  // The outcome of the latest deletion of discarded ranges.
  absl::Status last_deletion();

  // Returns a retryable error while a large LUW works on the DataSource. No
  // other begins before a prompt retry.
  absl::Status CheckUnlocked(const std::string& source);

  // Returns a retryable error while the server's budget lacks that many bytes.
  absl::StatusOr<ByteBudget::Lease> LeaseMemory(size_t bytes) const;

  // Returns a retryable error while the disk is full, or a commit is stalled.
  absl::Status CheckTakesRecords();
  bool SpaceIsLow() const {
    return store_->space().level != storage::Space::Level::kAmple;
  }

  // When the DataSource's first LUW after a position was pushed, if it has one.
  absl::StatusOr<std::optional<absl::Time>> TimeOfLuwAfter(SourceId source,
                                                           Position after);

 private:
  absl::Status ResumeApplying(std::shared_ptr<RowApplier> applier);
  void DeleteDiscarded();

  const Environment environment_;
  const absl::Time load_time_ = environment_.now();
  const std::unique_ptr<storage::ClaimedStore> store_;
  const stored::Epochs epochs_;
  RowStore rows_;
  GroupCommit group_commit_;
  BackgroundWork background_;
  Readers readers_;
  // The calls of DeleteDiscarded that the running deletion has yet to meet.
  std::atomic<uint64_t> deletion_requests_ = 0;

  Mutex mutex_;
  absl::Status last_deletion_ ABSL_GUARDED_BY(mutex_);
  // A cache, without which each status call would read each backlog's start.
  std::map<std::pair<SourceId, Position>, absl::Time> luw_times_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
