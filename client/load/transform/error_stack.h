#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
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
  // Reads the errors table. `mapping` must outlive the result.
  static absl::StatusOr<ErrorStack> Read(SqlTarget& target,
                                         const Mapping& mapping);

  uint64_t size() const { return ids_.size(); }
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

  // A row that was put or removed.
  struct Step {
    std::string hash;
    std::string id;
    bool was_put = false;
  };

  // The fields by which a row is known.
  const std::vector<size_t>& IdentifyingFields() const;
  // A stored row's hash is computed anew from its cells, so that the row is
  // known again after fields have been added, hidden or renamed.
  std::string HashOf(const CanonicalRow& cells) const;
  std::string HashOf(const RecordBatch& records, size_t record) const;
  void Add(const std::string& hash, const std::string& id);
  // Returns the id that it has removed. REQUIRES: the hash has one.
  std::string RemoveLast(const std::string& hash);

  const Mapping* mapping_;
  v1::SourceView view_;
  absl::flat_hash_map<std::string, std::vector<std::string>> ids_by_hash_;
  absl::flat_hash_set<std::string> ids_;
  RecordBatch changes_;
  std::vector<Step> undo_;
};

}  // namespace deltaq::load
