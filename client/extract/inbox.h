#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/extract/job.h"
#include "files/input_file.h"

namespace deltaq::extract {

// A file's metadata at one moment. If two are equal, the file has not changed.
struct InboxFile {
  bool operator==(const InboxFile&) const = default;

  std::filesystem::path path;
  // The path relative to the pattern's folder, as valid UTF-8.
  std::string name;
  uint64_t size = 0;
  absl::Time modified;
  // When its inode last changed. Unlike `modified`, no program can set this.
  absl::Time changed;
};

// The files that a job's pattern matches.
class Inbox {
 public:
  // `job` must outlive the inbox.
  explicit Inbox(const Job& job) : job_(&job) {}

  // Returns the files, oldest first.
  absl::StatusOr<std::vector<InboxFile>> List();

  // Waits until the file is as old as the job's `settle`. Then returns whether
  // it is unchanged and no program has it open for writing.
  bool IsComplete(const InboxFile& file) const;

  // Returns the file's ledger entry. It is cached until the file changes.
  absl::StatusOr<std::string> EntryOf(const InboxFile& file);

  // Moves the file to the job's done_dir. Does nothing if the job has none, or
  // if the file has changed.
  absl::Status MoveToDone(const InboxFile& file) const;

 private:
  const Job* job_;
  absl::Time listed_;
  std::map<std::filesystem::path, std::pair<InboxFile, std::string>> entries_;
};

// Returns text such as "orders.csv xxh128:<32 hex digits>". The server stores
// these entries, so the format must not change.
absl::StatusOr<std::string> LedgerEntry(const std::string& name,
                                        const files::InputFile& content);

}  // namespace deltaq::extract
