#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/mutex.h"
#include "client/pipeline/table.h"
#include "deltaq/job_reporter.h"

namespace deltaq::pipeline {

// What a pipeline's process tells operators: whether its two halves work, how
// its copies go, and how far it is behind its source. Thread-safe.
class VitalSigns {
 public:
  // From now on they are sent to the server. REQUIRES: no other thread uses
  // this yet.
  JobReporter& StartReporting(const Client& client, JobOptions options);

  void NoteSourceError(const absl::Status& error);
  // The queue has all that the source had committed at that time.
  void NoteCaughtUp(absl::Time time);
  void NoteTargetOutcome(const absl::Status& outcome);

  // `estimated_rows` is 0 if it is unknown.
  void NoteCopy(const Table& table, uint64_t rows, uint64_t estimated_rows);
  // Replaces the tables that no longer follow the source, each with the cause.
  void SetFrozen(const std::map<const Table*, std::string>& causes);

  // Another process has the turn, and reports all of this.
  void NoteStandingBy();

 private:
  void Describe(v1::JobReport& report);

  Mutex mutex_;
  std::optional<absl::Time> caught_up_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::JobReport::Table> copy_ ABSL_GUARDED_BY(mutex_);
  std::vector<v1::JobReport::Table> frozen_ ABSL_GUARDED_BY(mutex_);
  // Its thread uses the members above.
  std::optional<JobReporter> reporter_;
};

}  // namespace deltaq::pipeline
