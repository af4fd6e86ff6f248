#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/extract/extractor.h"
#include "client/extract/window.h"

namespace deltaq::extract {

// One LUW of a job: Start, Begin, any number of Adds, Commit. Dropped before
// that, it moves no pointer and queues nothing.
class Run {
 public:
  // Reads the job's pointer and the head, which has to precede reading the
  // source. A `ledger_entry` is looked up, too.
  static absl::StatusOr<Run> Start(const Context& context,
                                   const std::string& ledger_entry = {});

  const Context& context() const { return *context_; }
  const Job& job() const { return context_->job; }
  const SourceDescription& source() const { return source_; }
  const std::optional<std::string>& pointer() const { return pointer_; }
  bool in_ledger() const { return in_ledger_; }
  bool snapshot() const { return report_.snapshot; }
  RunReport& report() { return report_; }

  // For a source that turns out to need one.
  void MakeSnapshot(bool allow_mass_delete);

  // Opens the window of a generic delta, if the job has one. --as-of takes the
  // place of `clock`.
  absl::Status OpenWindow(Window::Clock clock);
  std::optional<Window>& window() { return window_; }

  // Counts a row as read, and returns whether it is selected. See
  // Window::Admit.
  absl::StatusOr<bool> Admit(std::optional<std::string_view> value, bool utc);

  absl::Status Begin();
  absl::Status Add(const RecordBatch& records);
  // Without `pointer`, that is the window's or stays.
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
  std::optional<Window> window_;
  std::optional<LuwWriter> writer_;
  RunReport report_;
};

// The kinds of run.
absl::Status RunTable(Run& run);
absl::Status RunChangePointers(Run& run);
absl::Status RunCommand(Run& run);
absl::Status RunFiles(const Context& context, Inbox& inbox);

}  // namespace deltaq::extract
