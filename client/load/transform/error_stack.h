#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/load/tables/sql_target.h"
#include "client/load/transform/mapping.h"

namespace deltaq::load {

// An errors table is loaded as a dso, through a view with this name. No
// DataSource can have it.
std::string ErrorsViewName(const std::string& source);
v1::SourceView ErrorsViewOf(const Mapping& mapping);

// The rows of one DataSource that are set aside now. The errors table has the
// present version of each, and the DataSource's own table has none of them.
class ErrorStack {
 public:
  // Reads the ids in the errors table. `mapping` must outlive the result.
  static absl::StatusOr<ErrorStack> Read(SqlTarget& target,
                                         const Mapping& mapping);

  uint64_t size() const { return size_; }
  // Otherwise a row is known by its values, and equal rows are counted.
  bool knows_rows_by_key() const;

  void Put(const RecordBatch& records, size_t record, std::string_view reason);
  // Returns whether the record's row was set aside.
  bool Remove(const RecordBatch& records, size_t record);

  // Writes the changes since the last Keep or Undo to the errors table.
  absl::Status Write(SqlTarget& target) const;
  void Keep();
  void Undo();

 private:
  ErrorStack(const Mapping& mapping, v1::SourceView view, SchemaPtr schema)
      : mapping_(&mapping),
        view_(std::move(view)),
        changes_(std::move(schema)) {}

  std::string HashOf(const RecordBatch& records, size_t record) const;
  uint64_t CopiesOf(const std::string& hash) const;
  void SetCopies(const std::string& hash, uint64_t copies);

  const Mapping* mapping_;
  v1::SourceView view_;
  absl::flat_hash_map<std::string, uint64_t> copies_by_hash_;
  uint64_t size_ = 0;
  RecordBatch changes_;
  // Each changed hash, with its copies before the change.
  std::vector<std::pair<std::string, uint64_t>> undo_;
};

}  // namespace deltaq::load
