#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "files/expansion.h"
#include "files/input_file.h"

struct archive;

namespace deltaq::files {

// Goes through the files of a ZIP archive once. The archive and the limit must
// outlive it.
class ZipReader {
 public:
  ZipReader(const InputFile& file, const ExpansionLimit& limit);
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;
  ~ZipReader();

  // Moves to the next file, passing over folders and links. Returns false after
  // the last one.
  absl::StatusOr<bool> Next();
  // Moves on to the file with this path in any letter case, and fails if none
  // follows.
  absl::Status Find(std::string_view path);

  // The current file's path within the archive.
  const std::string& path() const { return path_; }
  const InputFile& file() const { return file_; }

  // Returns the next bytes of the current file, which are valid until the next
  // call. At its end it verifies the checksum, and returns none.
  absl::StatusOr<std::string_view> Read();

 private:
  absl::Status Open();
  absl::Status Failure() const;

  const InputFile& file_;
  const ExpansionLimit& limit_;
  archive* archive_ = nullptr;
  // Where libarchive reads next, what it has read last, and why that failed.
  int64_t offset_ = 0;
  std::string block_;
  absl::Status read_failure_;

  std::string path_;
  bool is_encrypted_ = false;
  uint64_t stated_bytes_ = 0;
  uint64_t entries_ = 0;
  uint64_t expanded_bytes_ = 0;
};

}  // namespace deltaq::files
