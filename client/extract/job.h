#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/files/file_format.h"

namespace deltaq::extract {

struct GenericDelta {
  enum class Type : uint8_t { kTimestamp, kDay, kNumber };

  std::string field;
  Type type = Type::kTimestamp;
  // The safety intervals, in milliseconds, days or ones. Absent: the defaults.
  std::optional<int64_t> lower;
  std::optional<int64_t> upper;
  absl::TimeZone time_zone = absl::UTCTimeZone();
};

struct ChangePointers {
  // Empty: every field that the table has.
  std::vector<std::string> watch;
  std::string watch_table;
};

// A job file. See docs/extractors.md.
struct Job {
  enum class Origin : uint8_t { kDatabase, kFiles, kCommand };

  std::string source;
  std::string name;
  // The job file's, where relative paths start.
  std::filesystem::path folder;

  Origin origin = Origin::kDatabase;
  // A database's URL, or a pattern of file names.
  std::string from;
  std::string table;
  std::string query;
  std::vector<std::string> command;
  absl::Duration timeout = absl::Hours(1);
  std::string done_dir;
  absl::Duration settle = absl::Seconds(2);
  files::FileSettings file;

  // At most one of these three.
  std::optional<GenericDelta> generic_delta;
  std::optional<ChangePointers> change_pointers;
  bool snapshot = false;

  std::optional<absl::Duration> every;
  std::optional<absl::Duration> snapshot_every;
};

// Refuses a job that contradicts itself. Whether it suits its DataSource shows
// when it runs.
absl::StatusOr<Job> ReadJob(const std::string& path);

}  // namespace deltaq::extract
