#pragma once

#include <rocksdb/file_system.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace deltaq::storage {

// A folder that is accessed through a rocksdb::FileSystem, so that a test can
// simulate a power cut for every file of the store.
class Folder {
 public:
  // REQUIRES: `path` is absolute.
  Folder(std::shared_ptr<rocksdb::FileSystem> file_system,
         const std::filesystem::path& path);

  const std::shared_ptr<rocksdb::FileSystem>& file_system() const {
    return file_system_;
  }
  const std::string& path() const { return path_; }
  std::string PathOf(std::string_view name) const;
  Folder Child(std::string_view name) const;
  Folder Parent() const;
  std::string name() const;

  absl::StatusOr<std::set<std::string>> List() const;
  absl::StatusOr<std::string> ReadSmallFile(std::string_view name) const;

  // These are durable when they return.
  absl::Status Create() const;
  absl::Status Rename(std::string_view from, std::string_view to) const;
  absl::Status Sync() const;

  // A new file's content is durable at once, and its name after Sync.
  absl::Status Write(std::string_view name, std::string_view content) const;
  absl::Status CopyFrom(const Folder& from, std::string_view name,
                        uint64_t max_bytes = UINT64_MAX) const;

  // Removes a file, or a folder with all that it holds, if it exists.
  absl::Status Remove(std::string_view name) const;

 private:
  std::shared_ptr<rocksdb::FileSystem> file_system_;
  std::string path_;
};

}  // namespace deltaq::storage
