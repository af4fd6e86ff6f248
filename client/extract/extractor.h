#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/extract/inbox.h"
#include "client/extract/job.h"
#include "deltaq/admin.h"
#include "deltaq/producer.h"

namespace deltaq::extract {

// How often Follow runs a job that has no interval of its own.
inline constexpr absl::Duration kUsualInterval = absl::Minutes(1);

// What one run read and queued.
struct RunReport {
  // Returns the line that `deltaq status` shows for the run.
  std::string Summary() const;

  bool snapshot = false;
  // The name of the file that the run loaded, if it loaded one.
  std::string file;
  // The window of a generic delta.
  std::optional<std::string> after;
  std::optional<std::string> through;
  // The job's new pointer, if the run set one.
  std::optional<std::string> pointer;
  uint64_t read = 0;
  uint64_t selected = 0;
  // Rows that were not selected because they lie after the window, or because
  // their delta field is empty.
  uint64_t held_back = 0;
  uint64_t without_value = 0;
  Receipt receipt;
};

struct ExtractorOptions {
  // The client's source system. Each system has triggers of its own.
  std::string system = "default";
  // Is used in place of the source's current time.
  std::optional<absl::Time> as_of;
  // Makes every run a snapshot.
  bool snapshot = false;
  bool allow_mass_delete = false;
  // Ends a run that waits for an OData service.
  std::stop_token stop;
  std::function<void(const RunReport&)> on_commit = [](const RunReport&) {};
  // Is called at the end of each run of Follow and Serve.
  std::function<void(const absl::Status&)> on_outcome =
      [](const absl::Status&) {};
  // Receives warnings, and the errors after which Follow and Serve go on.
  std::function<void(std::string_view)> on_notice = [](std::string_view) {};
};

// What the runs of one job share. Only one run uses it at a time.
struct Context {
  // Passes `text` to on_notice, unless it has done so before.
  void NoticeOnce(const std::string& text) const;

  Job job;
  ExtractorOptions options;
  Producer producer;
  Admin admin;
  mutable std::set<std::string> given_notices;
};

// Runs one job. Any number of processes may run the same job at once. Not
// thread-safe.
class Extractor {
 public:
  Extractor(const Client& client, Job job, ExtractorOptions options);

  // Pushes what is new as one LUW, or as one LUW for each new file. A failure
  // is also recorded on the server, where `deltaq status` shows it.
  absl::Status RunOnce();

  // Runs now and at the job's interval, until `stop`. It fails only if it
  // cannot find the DataSource at its start.
  absl::Status Follow(const std::stop_token& stop);
  // Runs whenever a consumer opens a request, and at the job's interval if it
  // has one, until `stop`.
  absl::Status Serve(const std::stop_token& stop);

  // Moves the job's pointer, and returns it as the server stores it. The text
  // "never" removes the pointer, so that the next run is a first run.
  absl::StatusOr<std::optional<std::string>> SetPointer(std::string_view text);

  // These install and remove the triggers of change pointers. They return
  // whether they changed anything. For a job that reads an OData service,
  // Uninstall ends its subscription there.
  absl::StatusOr<bool> Install();
  absl::StatusOr<bool> Uninstall();

 private:
  // `after_conflict` says that the last try lost to another run of the job.
  absl::Status TryRun(bool after_conflict);

  const Context context_;
  Inbox inbox_;
};

}  // namespace deltaq::extract
