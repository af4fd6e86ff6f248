#pragma once

#include <cstdint>
#include <functional>
#include <optional>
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

// One LUW of an extractor.
struct RunReport {
  // One line, as `status` shows it.
  std::string Summary() const;

  bool snapshot = false;
  std::string file;
  // The window of a generic delta.
  std::optional<std::string> after;
  std::optional<std::string> through;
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
  // The client's. It keeps the triggers of two source systems apart.
  std::string system = "default";
  // Stands in for the source's clock.
  std::optional<absl::Time> as_of;
  // Makes every run a snapshot.
  bool snapshot = false;
  bool allow_mass_delete = false;
  std::function<void(const RunReport&)> on_commit = [](const RunReport&) {};
  // For operators: warnings, and the errors that Follow and Serve outlive.
  std::function<void(std::string_view)> on_notice = [](std::string_view) {};
};

// What a job's runs share.
struct Context {
  Job job;
  ExtractorOptions options;
  Producer producer;
  Admin admin;
};

// Runs one job. Any number of processes may run the same job at once. Not
// thread-safe.
class Extractor {
 public:
  Extractor(const Client& client, Job job, ExtractorOptions options);

  // Pushes what is new as one LUW, or one for each new file. A failure is also
  // noted on the server.
  absl::Status RunOnce();

  // Runs now and at the job's interval, until `stop`. It fails only if it
  // cannot find the DataSource at its start.
  absl::Status Follow(const std::stop_token& stop);
  // Runs whenever a consumer opens a request, and at the job's interval if it
  // has one, until `stop`.
  absl::Status Serve(const std::stop_token& stop);

  // "never" makes the next run a first one. Returns the pointer as it is kept.
  absl::StatusOr<std::optional<std::string>> SetPointer(std::string_view text);

  // The triggers of change pointers. Both return whether they changed anything.
  absl::StatusOr<bool> Install();
  absl::StatusOr<bool> Uninstall();

 private:
  absl::Status TryRun();

  const Context context_;
  Inbox inbox_;
};

}  // namespace deltaq::extract
