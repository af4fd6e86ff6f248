#pragma once

// One process at a time reads a pipeline's source and writes to its
// DataSources. That process has the turn.
//
// Taking the turn raises the revision of the pipeline's job, so the server
// refuses every later LUW of the former holder. That process then stands by,
// until the turn is released or its holder falls silent. This is how `verify`
// and `run --once` work beside a running pipeline, and how a second `run`
// serves as a standby. A process with one task does not wait for a `run`, which
// never releases the turn, but takes it back. Time decides only who waits, and
// never what is stored.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "client/pipeline/bookmark.h"
#include "deltaq/producer.h"

namespace deltaq::pipeline {

// What a commit stores beside its records.
struct Progress {
  // Absent: the position stays.
  std::optional<std::string> position;
  // The tables whose memos have changed.
  std::vector<const Table*> tables;
  // The DataSources whose memos are deleted.
  std::vector<std::string> forgotten;
  // The file's databases are stored as the pipeline's.
  bool names_databases = false;
  // When the source committed the LUW's last transaction, if that is known.
  std::optional<absl::Time> commit_time;
};

// After any error, drop the turn and take it again: its tables may no longer be
// what the server has. Only the calls that say so are thread-safe.
class Turn {
 public:
  // Takes the turn at once, from whoever has it. It creates the pipeline on the
  // server if that is missing. `context` must outlive the turn.
  static absl::StatusOr<std::unique_ptr<Turn>> Take(const Context& context,
                                                    Tenure tenure);

  // Whether another process has the turn, going by the pointer alone.
  static absl::StatusOr<bool> IsHeldByAnother(const Context& context);
  // Whether it also shows a sign of life. This may take some seconds.
  static absl::StatusOr<bool> IsHeldByLiveProcess(const Context& context);
  // Returns once a process that has lost the turn may take it again. Fails if
  // the pipeline is removed meanwhile.
  static absl::Status StandBy(const Context& context, Tenure tenure);

  Turn(const Context& context, const v1::ExtractorStatus& job, Tenure tenure);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  const Context& context() const { return context_; }
  const Producer& producer() const { return producer_; }
  // Empty before the first run.
  const std::string& position() const { return position_; }
  // A change to a memo is stored once a Progress names its table.
  Tables& tables() { return tables_; }

  // Is requested when the turn is lost, or the command is stopped.
  std::stop_token stop() const { return stop_.get_token(); }
  // Fails once stop() is requested: with POINTER_MOVED if the turn is lost, and
  // otherwise as cancelled. It is cheap, so long work calls it often.
  absl::Status Check() const;

  // Commits a LUW together with `progress`.
  absl::StatusOr<Receipt> Commit(LuwWriter& writer, const Progress& progress);
  // Stores `progress` alone.
  absl::Status Save(const Progress& progress);
  // If `error` says that a record does not fit its field's type, a limit or its
  // table's state, notes that the next turn must read that table again, and
  // returns true.
  absl::StatusOr<bool> NoteRefusedRecord(const absl::Status& error);

  // Lets a process that stands by go on. No call may follow.
  absl::Status Release(std::string_view summary);

  // These say what `deltaq status` shows for the pipeline. Thread-safe.
  void SetActivity(std::string activity);
  void SetRetainedLogBytes(uint64_t bytes);

  // Is called when the subscription's tables or their destinations may have
  // changed, before a request can show that.
  std::function<void(const Tables&)> on_layout = [](const Tables&) {};

 private:
  v1::ExtractorRun DescribeRun() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Shows others that this process lives, and notices the loss of the turn.
  void KeepAlive(const std::stop_token& done);

  const Context& context_;
  const Producer producer_;
  const Tenure tenure_;
  std::string position_;
  std::string holder_;
  Tables tables_;

  std::stop_source stop_;
  const std::stop_callback<std::function<void()>> forward_stop_;

  Mutex mutex_;
  uint64_t revision_ ABSL_GUARDED_BY(mutex_);
  // The revision that a commit on its way will give the job.
  uint64_t next_revision_ ABSL_GUARDED_BY(mutex_);
  absl::Time last_commit_ ABSL_GUARDED_BY(mutex_);
  std::string activity_ ABSL_GUARDED_BY(mutex_) = "starting";
  std::optional<uint64_t> retained_log_bytes_ ABSL_GUARDED_BY(mutex_);

  std::jthread keeper_;
};

}  // namespace deltaq::pipeline
