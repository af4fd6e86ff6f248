#pragma once

// A commit does not write each changed row under its own key, which would cost
// more than all its other work. It writes one entry of the source system's
// journal. Later, the rows of many entries are written back into the states,
// and those entries leave the journal.

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/state/journal_entry.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// Returns the number of the last entry that has been written back.
absl::StatusOr<uint64_t> ReadWrittenBack(storage::ClaimedStore& store);

// Visits the entries after that one in their order. Returns kDamaged unless the
// store has every entry up to `head`, whole.
absl::Status ReadJournal(storage::ClaimedStore& store,
                         const DefinitionsById& definitions,
                         uint64_t written_back, uint64_t head,
                         absl::FunctionRef<void(JournalEntry)> visit);

// Writes back whatever can be read of a damaged journal, and then empties it.
// The next entry is number 1.
absl::Status SalvageJournal(storage::ClaimedStore& store,
                            const DefinitionsById& definitions,
                            size_t step_bytes);

// Writes rows into the states, in steps. That may be done twice without harm,
// and entries leave the journal only with the last step.
class WriteBack {
 public:
  // `changes` is all that the states need from the entries in (after, through].
  WriteBack(uint64_t after, uint64_t through, JournalEntry changes);

  uint64_t through() const { return through_; }
  bool done() const { return done_; }
  // A step that has failed can be tried again.
  absl::Status Step(storage::ClaimedStore& store, size_t step_bytes);

 private:
  void AddEnding(storage::WriteBatch& out) const;

  uint64_t after_;
  uint64_t through_;
  JournalEntry changes_;
  size_t next_row_ = 0;
  bool done_ = false;
};

}  // namespace deltaq::server
