#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "files/file_format.h"
#include "files/file_row.h"

namespace deltaq::files {

class InputFile;
class RecordSource;

// Reads a CSV, JSON, .xlsx or Arrow file, packed or not, as records of one
// schema, in constant memory. Its errors name the file, the line and, where one
// would help, a flag. The rows of a sheet or an Arrow file, and an array's
// objects, count as lines. Not thread-safe.
class RecordReader {
 public:
  // "-" is standard input. Finds the header and matches it with the fields.
  static absl::StatusOr<RecordReader> Open(const std::string& path,
                                           SchemaPtr schema,
                                           const FileFormat& format);
  static absl::StatusOr<RecordReader> Open(InputFile file, SchemaPtr schema,
                                           const FileFormat& format);

  RecordReader(RecordReader&&) noexcept;
  RecordReader& operator=(RecordReader&&) noexcept;
  ~RecordReader();

  // The next records, about 1 MiB and never none, or nullopt at the end. A
  // record without a mode is an after image. A file that changed while it was
  // read gives an error in place of the end.
  absl::StatusOr<std::optional<RecordBatch>> Next();

  // Where a batch lies in the file.
  struct Place {
    uint64_t records_before;
    uint64_t end_byte;
  };
  // Gives `take` each batch from the first record on, while another thread
  // reads the next one. So `take` must not use this reader.
  absl::Status ReadAll(
      absl::FunctionRef<absl::Status(RecordBatch&, const Place&)> take);

  // Whether NextRow works, as it does in all but Arrow data.
  bool has_rows() const;
  // Reads the next row even if it is bad, and counts it as a record. Returns
  // false at the end, and an error only for a problem of the whole file. The
  // row's values are valid until the next call.
  absl::StatusOr<bool> NextRow(FileRow& row);

  // Whether the file has the columns that `push --reject` adds.
  bool is_reject_file() const;

  const SchemaPtr& schema() const { return schema_; }
  // What messages call the file.
  const std::string& name() const;
  // What they call one of its lines: "line", "row" or "object".
  std::string_view line_word() const;

  // Starts again at the first record, also on standard input.
  void Rewind();

  // How many records and bytes Next has read, and the file's size.
  uint64_t records() const;
  uint64_t bytes_read() const;
  uint64_t total_bytes() const;

  // How many rows of totals Next has passed over.
  uint64_t skipped_rows() const;
  // What the user should be told about the rows that Next has read, such as
  // which were skipped. Each warning names the file and the lines.
  std::vector<std::string> Warnings() const;

  // The line on which a record begins. Both count from 1. It reads the file
  // again up to there.
  std::optional<uint64_t> LineOf(uint64_t record) const;

  // Restates a RecordError as "orders.csv, line 7, field NETWR: <problem>",
  // taking its record number to be this file's. Other errors pass unchanged.
  absl::Status Locate(const absl::Status& error) const;

 private:
  RecordReader(std::unique_ptr<RecordSource> source, SchemaPtr schema);

  std::unique_ptr<RecordSource> source_;
  SchemaPtr schema_;
};

}  // namespace deltaq::files
