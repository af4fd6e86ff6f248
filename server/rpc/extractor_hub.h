#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "deltaq/v1/producer.pb.h"
#include "server/rpc/call.h"
#include "server/rpc/threads.h"

namespace deltaq::server {

// An extractor on a ServeExtractor stream, which does one run at a time.
// Thread-safe, and nothing blocks.
class AttachedExtractor
    : public std::enable_shared_from_this<AttachedExtractor> {
 public:
  using Job = v1::ServeExtractorRequest::Attach;
  // Gets OK or kExtractorFailed, once, on any thread.
  using Done = std::function<void(const absl::Status&)>;

  AttachedExtractor(Job job, CallPtr call, Threads& threads,
                    absl::Duration time_limit);
  // Fails whoever still waits.
  ~AttachedExtractor();

  const Job& job() const { return job_; }

  // Tells the extractor that it is attached. No run starts before this.
  void Confirm();

  // Waits, up to the time limit, for a run that starts after this call: one
  // under way may have read its source already. Those who wait together share a
  // run. Dropping the result ends the wait.
  [[nodiscard]] std::shared_ptr<void> Run(Done done);

  // Fails if that run is not under way.
  absl::Status Finish(const v1::ServeExtractorRequest::Finished& finished);

 private:
  struct Waiter;
  using Waiters = std::vector<std::weak_ptr<Waiter>>;

  static void Tell(const Waiters& waiters, const absl::Status& outcome);
  absl::Status Failure(std::string_view what) const;
  void StartRunIfDue();
  void Send(uint64_t run);

  const Job job_;
  const CallPtr call_;
  Threads& threads_;
  const absl::Duration time_limit_;

  std::mutex mutex_;
  bool sending_ = true;
  bool running_ = false;
  uint64_t run_ = 0;
  Waiters this_run_;
  Waiters next_run_;
};

// The extractors that are attached to this server. Thread-safe.
class ExtractorHub {
 public:
  using Extractors = std::vector<std::shared_ptr<AttachedExtractor>>;

  ExtractorHub(Threads& threads, absl::Duration time_limit)
      : threads_(threads), time_limit_(time_limit) {}

  // The extractor is attached until the result is dropped.
  std::shared_ptr<AttachedExtractor> Attach(AttachedExtractor::Job job,
                                            CallPtr call);
  void Detach(AttachedExtractor& extractor);

  // One for each job of the source system: the last to attach. Others stand by,
  // since two runs of a job at once would refuse each other.
  Extractors Find(std::string_view system);

 private:
  Threads& threads_;
  const absl::Duration time_limit_;

  std::mutex mutex_;
  std::vector<std::weak_ptr<AttachedExtractor>> attached_;
};

}  // namespace deltaq::server
