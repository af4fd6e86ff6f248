#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "files/file_format.h"
#include "files/file_place.h"
#include "files/file_row.h"
#include "files/input_file.h"
#include "fmt/format.h"

namespace deltaq::files {

inline constexpr size_t kBatchBytes = 1 << 20;

// What RecordReader needs of one kind of file. The methods that it has too are
// described there.
class RecordSource {
 public:
  virtual ~RecordSource() = default;

  virtual absl::StatusOr<std::optional<RecordBatch>> Next() = 0;
  virtual bool has_rows() const { return false; }
  virtual absl::StatusOr<bool> NextRow(FileRow& /*row*/) {
    return absl::UnimplementedError("only a text file is read by rows");
  }
  virtual bool is_reject_file() const { return false; }
  virtual void Rewind() = 0;
  virtual uint64_t records() const = 0;
  virtual uint64_t bytes_read() const = 0;
  virtual uint64_t skipped_rows() const { return 0; }
  virtual std::vector<std::string> Warnings() const { return {}; }
  virtual std::optional<uint64_t> LineOf(uint64_t record) const = 0;

  virtual const InputFile& file() const = 0;
  // What messages call a line of this file.
  virtual std::string_view line_word() const = 0;

  // Reads "orders.csv, line 7, field NETWR: <problem>".
  absl::Status FieldError(Reason reason, uint64_t line, std::string_view field,
                          std::string_view problem) const {
    return WithFilePlace(
        Error(reason,
              fmt::format("{}, {} {}{}{}: {}", file().name(), line_word(), line,
                          field.empty() ? "" : ", field ", field, problem)),
        {file().name(), line, std::string(field)});
  }
};

absl::StatusOr<std::unique_ptr<RecordSource>> OpenTextRecords(
    InputFile file, SchemaPtr schema, const FileFormat& format);

// No text starts as Arrow does, so that start counts whatever the format says.
absl::StatusOr<bool> IsArrowFile(const InputFile& file,
                                 const FileFormat& format);
absl::StatusOr<std::unique_ptr<RecordSource>> OpenArrowRecords(
    InputFile file, SchemaPtr schema, const FileFormat& format);

}  // namespace deltaq::files
