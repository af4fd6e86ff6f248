#pragma once

// Data goes to standard output. Messages and progress go to standard error.

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace deltaq::cli {

// Writes to standard output, unbuffered. Fails on a full disk.
absl::Status Print(std::string_view data);

// Writes all of `data` to a file. An error calls the file `name`.
absl::Status WriteAll(int descriptor, std::string_view data,
                      std::string_view name);

// Writes one line to standard error, made Printable.
void Say(std::string_view message);
// Says "deltaq: warning: <message>".
void Warn(std::string_view message);

// Spells out control characters, so that users' text cannot steer a terminal or
// break a table.
std::string Printable(std::string_view text);

// Returns how many columns of a terminal Printable text takes.
size_t Width(std::string_view text);

// "1 record", "17,818 records".
std::string Count(uint64_t count, std::string_view noun);
// "17,818".
std::string Grouped(uint64_t count);
// Returns a value for people to read: whole or, if it has over 2 MiB, as its
// beginning and its size.
std::string Abbreviated(std::string_view value);

// "310 B", "1.5 MiB".
std::string Size(uint64_t bytes);
// "45s", "3h 10m".
std::string Age(absl::Duration age);

// A progress bar. It shows only on a terminal, and only once the work has taken
// a moment. Say and the destructor wipe it.
class Progress {
 public:
  // A `total` of 0 is unknown.
  Progress(std::string label, uint64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // `done` is in the total's unit.
  void Update(uint64_t done, uint64_t records);

 private:
  std::string label_;
  uint64_t total_;
  absl::Time next_draw_;
};

// From the first call on, SIGINT and SIGTERM request this stop instead of
// ending the program. A second signal ends it.
std::stop_token StopOnSignal();

// For a command that has something to clean up. While this lives, SIGINT and
// SIGTERM request its stop. The signal then ends the program when this is
// destroyed, or after five seconds.
class DeferredSignal {
 public:
  DeferredSignal();
  DeferredSignal(const DeferredSignal&) = delete;
  DeferredSignal& operator=(const DeferredSignal&) = delete;
  ~DeferredSignal();

  const std::stop_token& stop() const { return stop_; }

 private:
  const std::stop_token stop_ = StopOnSignal();
  std::stop_callback<std::function<void()>> deadline_;
};

}  // namespace deltaq::cli
