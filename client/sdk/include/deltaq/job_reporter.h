#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "deltaq/client.h"
#include "deltaq/v1/admin.pb.h"

namespace deltaq {

struct JobOptions {
  v1::Job::Kind kind = v1::Job::KIND_LOADER;
  // See Job in admin.proto.
  std::string name;
  std::string source;
  // How often the job runs, in this process or in later ones. Zero means that
  // it follows each change. If it is absent, no further run is expected.
  std::optional<absl::Duration> interval;
  // What an operator types to start the job again. Leave out all secrets.
  std::string command;
  // The number of the job's parts that work side by side, and may each fail.
  size_t parts = 1;
  // Adds to each report, on the reporter's thread.
  std::function<void(v1::JobReport&)> describe;
};

// Tells the server that a job lives and how its runs go, so that operators see
// when it fails or dies. A thread of its own sends the reports, and one that
// cannot be delivered never disturbs the job. Thread-safe.
class JobReporter {
 public:
  JobReporter(const Client& client, JobOptions options);
  // Without End, the job counts as having died.
  ~JobReporter();

  // Notes how a run has ended. Trouble with the server is not the job's
  // failure, and is left out. Never blocks. REQUIRES: `part` is less than
  // `parts`.
  void NoteOutcome(const absl::Status& outcome, size_t part = 0);
  // Sends the next report at once. Never blocks.
  void ReportSoon();
  // For a process that now only stands by for another.
  void ForgetOutcomes();

  // These send the last report, and wait a moment for the server to take it.
  // Call one of them, once. End is for a job that ends by itself.
  void End(const absl::Status& outcome);
  void StopOnPurpose();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace deltaq
