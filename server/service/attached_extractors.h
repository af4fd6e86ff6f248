#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "deltaq/v1/producer.pb.h"
#include "server/service/call.h"
#include "server/service/threads.h"

namespace deltaq::server {

// An extractor that waits on a ServeExtractor stream for the server to ask for
// a run. It does one run at a time. Thread-safe. No method blocks.
class AttachedExtractor
    : public std::enable_shared_from_this<AttachedExtractor> {
 public:
  using Job = v1::ServeExtractorRequest::Attach;
  // Called once, on any thread, with OK or kExtractorFailed.
  using RunCallback = std::function<void(const absl::Status&)>;

  AttachedExtractor(Job job, CallPtr call, Threads& threads,
                    absl::Duration time_limit);
  // Reports a failure to everybody who still waits for a run.
  ~AttachedExtractor();

  const Job& job() const { return job_; }

  // Tells the extractor that it is attached. No run starts before this.
  void ConfirmAttachment();

  // Asks for a run, and calls `done` when it has finished or the time limit has
  // passed. A run that has already started does not count, because it may have
  // read its source too early. Callers who wait at the same time share one run.
  // Destroying the result cancels the callback.
  [[nodiscard]] std::shared_ptr<void> RequestRun(RunCallback done);

  // Takes the extractor's report of a run. Fails if that run is not in
  // progress.
  absl::Status FinishRun(const v1::ServeExtractorRequest::Finished& finished);

 private:
  struct Waiter;
  using Waiters = std::vector<std::weak_ptr<Waiter>>;

  static void Notify(const Waiters& waiters, const absl::Status& outcome);
  absl::Status RunError(std::string_view problem) const;
  void StartRunIfRequested() ABSL_LOCKS_EXCLUDED(mutex_);
  void SendRun(uint64_t run) ABSL_LOCKS_EXCLUDED(mutex_);

  const Job job_;
  const CallPtr call_;
  Threads& threads_;
  const absl::Duration time_limit_;

  Mutex mutex_;
  // It starts as true, because the confirmation must be the first message.
  bool sending_ ABSL_GUARDED_BY(mutex_) = true;
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t latest_run_ ABSL_GUARDED_BY(mutex_) = 0;
  Waiters waiting_for_this_run_ ABSL_GUARDED_BY(mutex_);
  Waiters waiting_for_next_run_ ABSL_GUARDED_BY(mutex_);
};

// All extractors that are attached to this server. Thread-safe.
class AttachedExtractors {
 public:
  // `time_limit` is how long a request waits for a run.
  AttachedExtractors(Threads& threads, absl::Duration time_limit)
      : threads_(threads), time_limit_(time_limit) {}

  // The extractor stays attached until it is detached or destroyed.
  std::shared_ptr<AttachedExtractor> Attach(AttachedExtractor::Job job,
                                            CallPtr call);
  void Detach(AttachedExtractor& extractor);

  // Returns one extractor for each job of the source system: the last one that
  // attached. The others stand by, because two concurrent runs of a job would
  // conflict over its pointer.
  std::vector<std::shared_ptr<AttachedExtractor>> ListActive(
      std::string_view system);

 private:
  Threads& threads_;
  const absl::Duration time_limit_;

  Mutex mutex_;
  // The newest comes first.
  std::vector<std::weak_ptr<AttachedExtractor>> attached_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
