#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/extract/extractor.h"
#include "client/extract/window.h"

namespace deltaq::extract {

// One run of a job, which becomes one LUW. Call Start, Begin, Add any number of
// times, and Commit. A run that is destroyed before Commit queues nothing and
// moves no pointer.
class Run {
 public:
  // Fetches the job's pointer and the source system's head from the server, and
  // looks up `ledger_entry` unless it is empty. `context` must outlive the run.
  // REQUIRES: the source has not been read yet. The head is a snapshot's base.
  static absl::StatusOr<Run> Start(const Context& context,
                                   const std::string& ledger_entry = {});

  const Context& context() const { return *context_; }
  const Job& job() const { return context_->job; }
  const SourceDescription& source() const { return source_; }
  // The job's pointer when the run started. A first run has none.
  const std::optional<std::string>& pointer() const { return pointer_; }
  // Whether the job's ledger has the entry that was given to Start.
  bool in_ledger() const { return in_ledger_; }
  bool snapshot() const { return report_.snapshot; }
  RunReport& report() { return report_; }

  // Makes this run a snapshot. REQUIRES: Begin has not been called.
  void MakeSnapshot(bool allow_mass_delete);

  // A concurrent run leaves the job's pointer to the job's other runs, so it
  // cannot conflict with them. Only a snapshot that the user asked for may be
  // one. It becomes one in Commit if another run has committed since Start.
  bool concurrent() const { return concurrent_; }
  // Makes the run concurrent from the start, if it may be.
  void PreferConcurrent() { concurrent_ = may_be_concurrent_; }

  // Opens the window, if the job has a generic delta. --as-of overrides
  // `clock`.
  absl::Status OpenWindow(Window::Clock clock);
  std::optional<Window>& window() { return window_; }

  // Counts a row as read, and returns whether it belongs in the LUW. The
  // arguments are those of Window::Admit.
  absl::StatusOr<bool> Admit(std::optional<std::string_view> value, bool utc);

  absl::Status Begin();
  absl::Status Add(const RecordBatch& records);
  // Commits the records together with the job's new pointer. A generic delta
  // takes that from its window. Otherwise it is `pointer`, or stays as it is.
  absl::Status Commit(const std::optional<std::string>& pointer = std::nullopt,
                      const std::string& ledger_entry = {});

 private:
  explicit Run(const Context& context) : context_(&context) {}

  absl::Status CheckSnapshotFits() const;

  const Context* context_;
  SourceDescription source_;
  uint64_t revision_ = 0;
  std::optional<std::string> pointer_;
  bool in_ledger_ = false;
  bool allow_mass_delete_ = false;
  bool may_be_concurrent_ = false;
  bool concurrent_ = false;
  std::optional<Window> window_;
  std::optional<LuwWriter> writer_;
  RunReport report_;
};

// Each of these reads one kind of source, and commits the run. RunTable does
// generic deltas and snapshots of a database.
absl::Status RunTable(Run& run);
absl::Status RunChangePointers(Run& run);
absl::Status RunCommand(Run& run);
absl::Status RunOData(Run& run);
// Makes one run for each new file, or one empty run if there is none.
absl::Status RunFiles(const Context& context, Inbox& inbox);

}  // namespace deltaq::extract
