#pragma once

#include <optional>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/temporary_file.h"
#include "client/pipeline/source.h"
#include "deltaq/batch.h"

namespace deltaq::pipeline {

// One table as it was at the end of a delta. A service has no read of a past
// moment, so this keeps a whole read in a temporary file, and lays a delta that
// has ended after that read over it. The delta stays in memory.
class RowSpool final : public SourceRead {
 public:
  // Forgets everything. A whole read of the table follows.
  absl::Status StartOver(const Table& table);
  // REQUIRES for both: StartOver has been called.
  absl::Status AddRow(std::span<const Value> row);
  void AddChange(RecordMode mode, std::span<const Value> row);

  absl::Status Read(const Table& table, const RowVisitor& visit) override;

 private:
  absl::Status Flush();

  FileHandle file_;
  // The file holds one package after another, of these sizes.
  std::vector<size_t> package_sizes_;
  std::optional<RecordBatch> rows_;
  std::optional<RecordBatch> changes_;
  // For each changed key, its last record in changes_.
  absl::flat_hash_map<std::string, size_t> last_changes_;
};

}  // namespace deltaq::pipeline
