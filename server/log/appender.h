#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "deltaq/batch.h"
#include "server/format/definition.h"
#include "storage/store.h"

namespace deltaq::server {

// Turns the LUWs that one commit brings to one DataSource into entries, and
// keeps its counters in step. Small LUWs share an entry.
class Appender {
 public:
  // All of one commit's LUWs are under the definition's latest schema, and
  // either all or none are completed.
  Appender(DefinitionPtr definition, bool completed, absl::Time now,
           size_t entry_bytes);

  // `luw` needs no counts. `package` is as for MakeChunk.
  void Append(stored::Luw luw, RecordBatch records, std::string package,
              stored::Queue& queue, storage::WriteBatch& out);

  // `luw` has its counts.
  void Append(stored::Luw luw, const stored::Segment& segment,
              stored::Queue& queue, storage::WriteBatch& out);

  void Flush(storage::WriteBatch& out);

 private:
  void Enter(stored::Luw luw, stored::Queue& queue);

  DefinitionPtr definition_;
  bool completed_;
  int64_t time_;
  size_t entry_bytes_;

  // The entry in the making.
  stored::Entry entry_;
  std::optional<RecordBatch> records_;
  std::string package_;
};

// Does a collective run.
void Release(stored::Queue& queue);

}  // namespace deltaq::server
