#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/format/definition.h"
#include "server/format/stored.pb.h"
#include "server/state/row_list.h"

namespace deltaq::server {

// What one commit has done to the states.
struct JournalEntry {
  // Passes over the images of DataSources that have been dropped since.
  static absl::StatusOr<JournalEntry> Parse(const std::string& value,
                                            const DefinitionsById& definitions);
  // Stores the images in place of the rows that they stand for.
  std::string Serialize(std::vector<stored::JournalEntry::Images> images) const;

  // Of two rows for one key, the later counts.
  std::vector<KeyedRow> rows;
  // What `rows` point into.
  std::shared_ptr<const void> memory;
  std::vector<SourceId> dropped_states;
};

}  // namespace deltaq::server
