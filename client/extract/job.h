#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/toml/toml_table.h"
#include "client/odata/settings.h"
#include "files/file_format.h"

namespace deltaq::extract {

// The job file's [generic_delta]: rows are selected by the time, day or number
// of their last change.
struct GenericDelta {
  enum class Type : uint8_t { kTimestamp, kDay, kNumber };

  std::string field;
  Type type = Type::kTimestamp;
  // The safety intervals: milliseconds for a timestamp, days for a day, and a
  // plain difference for a number. Where one is absent, its default applies.
  std::optional<int64_t> lower;
  std::optional<int64_t> upper;
  absl::TimeZone time_zone = absl::UTCTimeZone();
  // The user vouches that the intervals cover the lag of a replica.
  bool allow_lag = false;
};

// The job file's [change_pointers]: triggers note the keys of changed rows.
struct ChangePointers {
  // The columns whose changes count. If empty, those of all fields do.
  std::vector<std::string> watch;
  std::string watch_table;
};

// A job file. docs/extractors.md describes each key.
struct Job {
  enum class Origin : uint8_t { kDatabase, kFiles, kCommand, kOData };

  std::string source;
  std::string name;
  // The folder of the job file. Relative paths start there.
  std::filesystem::path folder;

  Origin origin = Origin::kDatabase;
  // A database's URL, or a pattern of file names.
  std::string from;
  std::string table;
  std::string query;
  bool allow_row_security = false;
  std::vector<std::string> command;
  absl::Duration timeout = absl::Hours(1);
  std::string done_dir;
  absl::Duration settle = absl::Seconds(2);
  files::FileSettings file;
  odata::Settings odata;

  // The job's method. At most one of these three is set.
  std::optional<GenericDelta> generic_delta;
  std::optional<ChangePointers> change_pointers;
  bool snapshot = false;

  std::optional<absl::Duration> every;
  std::optional<absl::Duration> snapshot_every;
};

// Reads a [generic_delta] table.
absl::StatusOr<GenericDelta> ReadGenericDelta(const TomlTable& table);

// Reads a job file, and refuses one that contradicts itself. Whether the job
// suits its DataSource is checked when it runs.
absl::StatusOr<Job> ReadJob(const std::string& path);

}  // namespace deltaq::extract
