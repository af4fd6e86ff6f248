#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/commit/catalog.h"
#include "server/commit/environment.h"
#include "server/log/appender.h"
#include "server/state/row_editor.h"
#include "server/state/row_store.h"

namespace deltaq::server {

// The keys outside the catalog that a group's operations will use. They are
// read in one call, before the first operation is applied.
struct Prefetch {
  const Catalog& catalog;
  const Limits& limits;
  // The same as the transaction's.
  absl::Time now;
  std::vector<std::string> keys;
  // The rows of states are named here, and not among `keys`.
  std::vector<WantedRows> rows;
};

// Each entry takes back one change of a transaction.
using UndoLog = std::vector<std::function<void()>>;

// One of the catalog's maps, as a transaction has changed it.
template <typename Value>
class Overlay {
 public:
  Overlay(const ByName<Value>& committed, UndoLog& undo)
      : committed_(committed), undo_(undo) {}

  // Returns null if there is no such value.
  const Value* Find(const std::string& name) const {
    if (const auto changed = changes_.find(name); changed != changes_.end()) {
      return changed->second ? &*changed->second : nullptr;
    }
    const auto found = committed_.find(name);
    return found == committed_.end() ? nullptr : &found->second;
  }

  // Creates the value if need be. Do not change it through this reference
  // within a later Transaction::Atomically, which could not undo that.
  Value& Edit(const std::string& name) {
    const Value* present = Find(name);
    std::optional<Value>& value = BeginChange(name);
    if (!value) {
      value = present == nullptr ? Value() : *present;
    }
    return *value;
  }

  void Erase(const std::string& name) { BeginChange(name).reset(); }

  // Nullopt stands for an erased value.
  const ByName<std::optional<Value>>& changes() const { return changes_; }

 private:
  friend class Transaction;

  std::optional<Value>& BeginChange(const std::string& name) {
    const auto [change, is_first] = changes_.try_emplace(name);
    if (is_first) {
      undo_.push_back([this, entry = change] { changes_.erase(entry); });
    } else {
      undo_.push_back([entry = change, before = change->second] {
        entry->second = before;
      });
    }
    return change->second;
  }

  void MoveInto(ByName<Value>& committed) {
    for (auto& [name, value] : changes_) {
      if (value) {
        committed[name] = *std::move(value);
      } else {
        committed.erase(name);
      }
    }
  }

  const ByName<Value>& committed_;
  UndoLog& undo_;
  ByName<std::optional<Value>> changes_;
};

// The changes of one group of operations, held in memory until their commit.
// Each operation sees here what the earlier ones of its group have done.
class Transaction {
 private:
  // It comes first, because the overlays below write to it.
  UndoLog undo_;

 public:
  // Only a GroupCommit can store it.
  Transaction(const Catalog& catalog, const Environment& environment,
              bool alone);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  absl::Time now() const { return now_; }
  const Limits& limits() const { return limits_; }

  // Returns `work()`, which is a Status or a StatusOr. If that is an error, it
  // first undoes all that `work` did to the transaction. Calls may be nested.
  template <typename Work>
  auto Atomically(Work work) {
    const size_t savepoint = undo_.size();
    auto result = work();
    if (!result.ok()) {
      RollBackTo(savepoint);
    }
    return result;
  }

  // The catalog without this transaction's changes.
  // REQUIRES: the operation runs alone.
  const Catalog& committed() const;
  // These count what was there before this group.
  size_t committed_extractors() const { return catalog_.extractors.size(); }
  size_t committed_jobs() const { return catalog_.jobs.size(); }

  const stored::System& system() const {
    return system_ ? *system_ : catalog_.system;
  }
  stored::System& EditSystem();
  Position head() const { return Position{system().head()}; }
  Position NextPosition() const { return Position{system().head() + 1}; }

  // The commit stores whatever is edited or erased in these.
  Overlay<Source> sources;
  Overlay<stored::Confirmations> confirmations;
  Overlay<Subscriber> subscribers;
  Overlay<stored::Extractor> extractors;
  Overlay<stored::Job> jobs;

  absl::StatusOr<const Source*> FindSource(const std::string& name) const;
  // Refuses a DataSource that was deleted or emptied since, whatever has its
  // name now.
  absl::StatusOr<const Source*> FindSource(const Definition& definition) const;
  absl::StatusOr<const Subscriber*> FindSubscriber(
      const std::string& name) const;

  // Get returns null for a key that has no value.
  // REQUIRES: the key was prefetched.
  const std::string* Get(const std::string& key) const;
  void Put(const std::string& key, std::string value);
  void Delete(const std::string& key);

  // Adds writes that no operation of the group reads back.
  // REQUIRES: none of their keys was prefetched.
  void Write(storage::WriteBatch writes);

  // The prefetched rows, as the group has changed them so far.
  const WorkingRows& rows() const { return *rows_; }
  // Takes the memory for that much of stored rows, and for their images, from
  // the server's budget. Fails with TooMuchAtOnce if it is not there.
  absl::Status CountStoredRows(size_t bytes);
  // Calls `edit`, which changes prefetched rows of the DataSource, and counts
  // what it has done.
  absl::StatusOr<Changes> EditRows(
      const std::string& source,
      absl::FunctionRef<absl::StatusOr<Changes>(WorkingRows&)> edit);
  // Lets the journal store the next LUW's completed records, in place of the
  // rows that they have changed.
  void LogImages(const Definition& definition, std::string package);
  // Does nothing if the DataSource or its copy is gone.
  void EndCopy(const std::string& source, StagingId copy);
  // Deletes all rows of a DataSource whose id is never used again.
  void DropState(SourceId source);
  // Adds a LUW to the DataSource's queue, and counts it.
  void Enqueue(const std::string& source, QueuedLuw luw);

 private:
  friend class GroupCommit;

  // A prefetched key's value.
  struct Slot {
    std::optional<std::string> value;
    bool changed = false;
  };

  // Notes that an operation has leased the memory for records of this size, and
  // for the rows that they would usually replace.
  void AllowFor(size_t record_bytes) { uncounted_bytes_ += 2 * record_bytes; }
  absl::Status Fetch(storage::ClaimedStore& store,
                     std::vector<std::string> keys);
  size_t SlotOf(const std::string& key) const;
  void Replace(const std::string& key, std::optional<std::string> value);
  void RollBackTo(size_t savepoint);
  // Returns all that the commit must write. No operation may follow.
  storage::WriteBatch Seal();
  void SealJournalEntry();
  void SealCatalog();
  // REQUIRES: the sealed batch is committed.
  void MoveInto(Catalog& catalog);

  const Catalog& catalog_;
  const Limits& limits_;
  const absl::Time now_;
  const bool alone_;
  ByteBudget* const budget_;
  // Stored rows of this size need no lease.
  size_t uncounted_bytes_;
  std::vector<ByteBudget::Lease> leases_;
  std::optional<stored::System> system_;
  storage::WriteBatch batch_;
  ByName<Appender> appenders_;
  // The journal's entry outlives the transaction, and points into these.
  const std::shared_ptr<WorkingRows> rows_ = std::make_shared<WorkingRows>();
  std::vector<SourceId> dropped_states_;
  std::vector<stored::JournalEntry::Images> images_;
  // Seal makes it from those three, if they have anything.
  std::optional<JournalEntry> journal_entry_;

  // The prefetched keys, sorted and distinct, with one slot for each.
  std::vector<std::string> keys_;
  std::vector<Slot> slots_;
  absl::flat_hash_map<std::string_view, size_t> slot_of_key_;
};

}  // namespace deltaq::server
