#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/extract/job.h"
#include "client/files/input_file.h"

namespace deltaq::extract {

// A file as it was at one moment.
struct InboxFile {
  bool operator==(const InboxFile&) const = default;

  std::filesystem::path path;
  // From the pattern's folder on, as valid UTF-8.
  std::string name;
  uint64_t size = 0;
  absl::Time modified;
  // Of its inode, which no copy can preserve.
  absl::Time changed;
};

// The files that a job's pattern matches.
class Inbox {
 public:
  // `job` must outlive it.
  explicit Inbox(const Job& job) : job_(&job) {}

  // Oldest first.
  absl::StatusOr<std::vector<InboxFile>> List();

  // Whether nobody is writing it. Waits until it has been quiet for the job's
  // `settle`.
  bool IsComplete(const InboxFile& file) const;

  // Its ledger entry, read again only if the file has changed.
  absl::StatusOr<std::string> EntryOf(const InboxFile& file);

  // Moves it to the job's done_dir, if there is one and the file is unchanged.
  absl::Status PutAway(const InboxFile& file) const;

 private:
  const Job* job_;
  absl::Time listed_;
  std::map<std::filesystem::path, std::pair<InboxFile, std::string>> entries_;
};

// Reads "orders.csv xxh128:<32 hex digits>". Ledgers keep these for good.
absl::StatusOr<std::string> LedgerEntry(const std::string& name,
                                        const files::InputFile& content);

}  // namespace deltaq::extract
