#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/errors.h"
#include "deltaq/v1/records.pb.h"
#include "model/arrow/array.h"
#include "model/arrow/schema_reader.h"
#include "model/codec/package.h"

namespace deltaq::arrow {

// Turns the rows of Arrow batches into records. It matches columns with fields
// as in a file: by name or alias, in any order and letter case. It changes no
// value, and leaves the check of the fields' limits to LuwCheck.
class Importer {
 public:
  struct Options {
    bool allow_missing_columns = false;
    bool allow_unknown_columns = false;
    // For errors.
    std::string source;
    uint64_t earlier_records = 0;
  };

  static absl::StatusOr<Importer> Make(std::span<const Heading> headings,
                                       SchemaPtr schema, Options options);

  // Appends rows [begin, end). Errors are RecordErrors, and after one `records`
  // may only be cleared or destroyed.
  absl::Status Append(const Batch& batch, size_t begin, size_t end,
                      RecordBatch& records);

 private:
  absl::Status AppendModes(const Batch& batch, size_t begin, size_t end,
                           std::vector<RecordMode>& modes) const;
  absl::Status AppendValues(const BatchColumn& from, size_t begin, size_t end,
                            const Field& field, Column& column) const;
  absl::Status Refuse(size_t record, std::string_view field,
                      std::string_view problem) const;

  SchemaPtr schema_;
  Options options_;
  // For each field, and last for the record mode.
  std::vector<std::optional<size_t>> columns_;
  // Why only deletions can be imported. Empty if all records can.
  std::string missing_columns_problem_;
};

// Returns about what RecordBatch::bytes() would be for rows [begin, end).
uint64_t ImportedBytes(const Batch& batch, size_t begin, size_t end,
                       const Schema& schema);

// Measures the records of a message without importing them. Of a malformed
// stream, it measures the batches before the fault.
PackageSize Measure(const v1::Arrow& message, const Schema& schema);

// Errors are RecordErrors of `source`, which has had `earlier_records` in this
// LUW before these.
absl::StatusOr<RecordBatch> Import(const v1::Arrow& message,
                                   const SchemaPtr& schema,
                                   std::string_view source,
                                   uint64_t earlier_records);

}  // namespace deltaq::arrow
