#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "deltaq/batch.h"
#include "server/format/definition.h"
#include "storage/store.h"

namespace deltaq::server {

// One DataSource's share of a LUW, ready for the queue.
struct QueuedLuw {
  // With its position, and its counts of records and bytes.
  stored::Luw luw;
  // A small LUW's records. `package` is their encoding, or empty if the caller
  // does not have it.
  std::optional<RecordBatch> records;
  std::string package;
  // Without `records`, where a large LUW's records lie.
  stored::Segment segment;
};

// Beyond this size, sharing an entry saves less than encoding again costs.
inline bool NeedsOwnEntry(size_t luw_bytes, size_t entry_bytes) {
  return luw_bytes > entry_bytes / 32;
}

// Turns the LUWs that one commit brings to one DataSource into entries of its
// queue. Small LUWs share an entry.
class Appender {
 public:
  // `queue` is as it was before the commit. All LUWs are under the definition's
  // latest schema, and `completed` says whether they came through the state.
  Appender(DefinitionPtr definition, const stored::Queue& queue, bool completed,
           absl::Time now, size_t entry_bytes);

  // Keeps the LUW for WriteEntries, and counts it in `queue`.
  void Append(QueuedLuw queued, stored::Queue& queue);
  // Forgets the latest LUW. The caller restores the queue's counters.
  void RemoveLast() { luws_.pop_back(); }

  // Call this once, after the last Append.
  void WriteEntries(storage::WriteBatch& out);

 private:
  void AddToEntry(QueuedLuw& queued);
  void EndEntry(storage::WriteBatch& out);

  DefinitionPtr definition_;
  bool completed_;
  int64_t time_;
  size_t entry_bytes_;
  std::vector<QueuedLuw> luws_;

  // The position and the running totals of the last LUW that is in an entry.
  uint64_t head_;
  stored::Totals totals_;
  // The entry that WriteEntries is filling.
  stored::Entry entry_;
  std::optional<RecordBatch> records_;
  std::string package_;
};

// Does a collective run: consumers now see the LUWs that waited for one.
void CollectWaitingLuws(stored::Queue& queue);

}  // namespace deltaq::server
