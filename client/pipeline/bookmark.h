#pragma once

// The server keeps all that a pipeline remembers, as the pointer and the memos
// of one extractor job. That job belongs to a DataSource without records, which
// lasts while tables come and go.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/context.h"
#include "client/pipeline/table.h"
#include "deltaq/v1/admin.pb.h"
#include "deltaq/v1/producer.pb.h"

namespace deltaq::pipeline {

inline constexpr std::string_view kJob = "pipeline";

// Returns the name of the DataSource that has the pipeline's job.
std::string HomeSource(const Pipeline& pipeline);

// Returns the databases that the file names, as the server remembers them.
DatabasesMemo DatabasesOf(const Pipeline& pipeline);

// For how long a process wants the turn. See turn.h.
enum class Tenure : uint8_t { kOneTask, kUntilStopped };

// The job's pointer.
struct Pointer {
  static Pointer Parse(std::string_view text);
  std::string ToString() const;

  // How far the source has been read, in the source's own words.
  std::string position;
  // The process that has the turn, or empty if none has. See turn.h.
  std::string holder;
  Tenure tenure = Tenure::kOneTask;
};

// Returns the job's status, or nullopt if the server does not have the
// pipeline.
absl::StatusOr<std::optional<v1::ExtractorStatus>> FetchJob(
    const Context& context);

// Returns the tables that the pipeline knows. A table whose DataSource is
// missing, awaits a snapshot or was changed by hand gets a copy_reason.
// REQUIRES: the server has the pipeline.
absl::StatusOr<Tables> FetchTables(const Context& context);

// Returns all DataSources of the source system, without their fields.
absl::StatusOr<std::vector<v1::SourceStatus>> FetchSources(
    const Context& context);

// What a run starts from.
struct Memory {
  // Whether the server has the pipeline.
  bool exists = false;
  std::string position;
  Tables tables;
  std::optional<DatabasesMemo> databases;
  // As FetchSources returns them.
  std::vector<v1::SourceStatus> sources;
};

// Fails if a subscription that is not the pipeline's has its name.
absl::StatusOr<Memory> FetchMemory(const Context& context);

}  // namespace deltaq::pipeline
