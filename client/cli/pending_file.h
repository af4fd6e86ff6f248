#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace deltaq::cli {

// A file that appears under its name only when it is whole and on disk. Dropped
// before Publish, it leaves an older file of that name as it was.
class PendingFile {
 public:
  explicit PendingFile(std::filesystem::path path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  // Opens a draft beside the file, and creates the folder if it is missing.
  absl::Status Create();
  absl::Status Write(std::string_view data);
  absl::Status Publish();

 private:
  std::filesystem::path path_;
  std::filesystem::path draft_;
  int descriptor_ = -1;
};

// Waits until standard output is on disk, if it is a file.
absl::Status SyncStandardOutput();

}  // namespace deltaq::cli
