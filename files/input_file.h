#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/temporary_file.h"
#include "deltaq/errors.h"

namespace deltaq::files {

// The longest line, or CSV record over several lines. It has room for the
// server's largest record by default, even as hex.
inline constexpr size_t kMaxLineBytes = 128 << 20;

// Bytes that can be read more than once. What comes through a pipe is copied to
// a nameless file under $TMPDIR.
class InputFile {
 public:
  // What the lines of a converted file stand for.
  struct Origin {
    // What messages call a line.
    std::string_view line_word = "line";
    // The width of a workbook's sheet. Zero for any other file.
    size_t sheet_columns = 0;
    bool is_json_array = false;
    // What the user should know about the conversion.
    std::vector<std::string> warnings;
  };

  // "-" is standard input.
  static absl::StatusOr<InputFile> Open(const std::string& path);

  // An empty nameless file, to be filled with Append.
  static absl::StatusOr<InputFile> Temporary(std::string name);
  absl::Status Append(std::string_view bytes);

  // Returns a temporary copy, converted from `encoding` to UTF-8.
  absl::StatusOr<InputFile> Decode(const std::string& encoding) const;

  // The name by which messages refer to the file.
  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }
  // Whether the name ends in .json, .jsonl.gz or the like.
  bool HasJsonName() const;

  const Origin& origin() const { return origin_; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }
  bool is_sheet() const { return origin_.sheet_columns > 0; }

  // Appends up to `count` bytes from `offset` on: fewer only at the end.
  absl::Status Read(uint64_t offset, size_t count, std::string& out) const;

  // Fails if somebody has written to it since it was opened.
  absl::Status CheckUnchanged() const;

  // Reads "orders.csv, line 7: <problem>".
  absl::Status ErrorAt(uint64_t line, std::string_view problem,
                       Reason reason = Reason::kInvalidRecord) const;

 private:
  InputFile(std::string name, FileHandle file)
      : name_(std::move(name)), file_(std::move(file)) {}

  static absl::StatusOr<InputFile> CopyStream(std::string name, int stream);
  int descriptor() const { return fileno(file_.get()); }

  std::string name_;
  FileHandle file_;
  Origin origin_;
  uint64_t size_ = 0;
  // Absent for a nameless file.
  std::optional<absl::Time> modified_;
  // The bytes appended since the last line end.
  size_t open_line_bytes_ = 0;
};

// Returns orders.csv for orders.csv.gz, orders.csv.zst or orders.csv.zip.
std::filesystem::path WithoutCompression(std::filesystem::path name);

// Reads "<what>: <errno's text>".
absl::Status SystemError(std::string_view what);

}  // namespace deltaq::files
