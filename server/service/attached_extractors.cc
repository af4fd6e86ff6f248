#include "server/service/attached_extractors.h"

#include <atomic>
#include <set>
#include <utility>

#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server {

struct AttachedExtractor::Waiter {
  RunCallback done;
  std::atomic<bool> notified = false;
  std::shared_ptr<void> timer;
};

AttachedExtractor::AttachedExtractor(Job job, CallPtr call, Threads& threads,
                                     absl::Duration time_limit)
    : job_(std::move(job)),
      call_(std::move(call)),
      threads_(threads),
      time_limit_(time_limit) {}

AttachedExtractor::~AttachedExtractor() {
  const absl::Status detached = RunError("detached before it had finished");
  Notify(waiting_for_this_run_, detached);
  Notify(waiting_for_next_run_, detached);
}

void AttachedExtractor::ConfirmAttachment() { SendRun(0); }

std::shared_ptr<void> AttachedExtractor::RequestRun(RunCallback done) {
  const auto waiter = std::make_shared<Waiter>();
  waiter->done = std::move(done);
  waiter->timer = threads_.After(
      time_limit_,
      [waiters = Waiters{waiter},
       late = RunError(fmt::format("did not finish within {}, the server's "
                                   "extractor_time_limit",
                                   absl::FormatDuration(time_limit_)))] {
        Notify(waiters, late);
      });
  {
    const MutexLock lock(mutex_);
    std::erase_if(waiting_for_next_run_,
                  [](const auto& other) { return other.expired(); });
    waiting_for_next_run_.push_back(waiter);
  }
  StartRunIfRequested();
  return waiter;
}

absl::Status AttachedExtractor::FinishRun(
    const v1::ServeExtractorRequest::Finished& finished) {
  Waiters waiters;
  {
    const MutexLock lock(mutex_);
    if (!running_ || finished.run() != latest_run_) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("run {} is not under way", finished.run()));
    }
    running_ = false;
    waiters.swap(waiting_for_this_run_);
  }
  Notify(waiters, finished.error().empty()
                      ? absl::OkStatus()
                      : RunError("failed: " + finished.error()));
  StartRunIfRequested();
  return absl::OkStatus();
}

void AttachedExtractor::Notify(const Waiters& waiters,
                               const absl::Status& outcome) {
  for (const auto& weak : waiters) {
    if (const auto waiter = weak.lock();
        waiter && !waiter->notified.exchange(true)) {
      waiter->done(outcome);
    }
  }
}

absl::Status AttachedExtractor::RunError(std::string_view problem) const {
  return Error(Reason::kExtractorFailed,
               fmt::format("no request was opened, because extractor job {} of "
                           "{} {}",
                           job_.job(), job_.source(), problem));
}

void AttachedExtractor::StartRunIfRequested() {
  uint64_t run = 0;
  {
    const MutexLock lock(mutex_);
    if (sending_ || running_ || waiting_for_next_run_.empty()) {
      return;
    }
    sending_ = running_ = true;
    waiting_for_this_run_.swap(waiting_for_next_run_);
    run = ++latest_run_;
  }
  SendRun(run);
}

void AttachedExtractor::SendRun(uint64_t run) {
  v1::ServeExtractorResponse message;
  message.set_run(run);
  message.mutable_time_limit()->set_seconds(absl::ToInt64Seconds(time_limit_));
  call_->Send(message, [self = shared_from_this()] {
    {
      const MutexLock lock(self->mutex_);
      self->sending_ = false;
    }
    self->StartRunIfRequested();
  });
}

std::shared_ptr<AttachedExtractor> AttachedExtractors::Attach(
    AttachedExtractor::Job job, CallPtr call) {
  auto extractor = std::make_shared<AttachedExtractor>(
      std::move(job), std::move(call), threads_, time_limit_);
  const MutexLock lock(mutex_);
  std::erase_if(attached_, [](const auto& other) { return other.expired(); });
  attached_.insert(attached_.begin(), extractor);
  return extractor;
}

void AttachedExtractors::Detach(AttachedExtractor& extractor) {
  const std::weak_ptr<AttachedExtractor> gone = extractor.weak_from_this();
  const MutexLock lock(mutex_);
  std::erase_if(attached_, [&](const auto& other) {
    return !other.owner_before(gone) && !gone.owner_before(other);
  });
}

std::vector<std::shared_ptr<AttachedExtractor>> AttachedExtractors::ListActive(
    std::string_view system) {
  // An extractor may be destroyed below, which must not happen under the lock.
  std::vector<std::weak_ptr<AttachedExtractor>> attached;
  {
    const MutexLock lock(mutex_);
    attached = attached_;
  }
  std::vector<std::shared_ptr<AttachedExtractor>> found;
  std::set<std::pair<std::string_view, std::string_view>> jobs;
  for (const auto& weak : attached) {
    const auto extractor = weak.lock();
    if (extractor &&
        SystemName(extractor->job().system()) == SystemName(system) &&
        jobs.emplace(extractor->job().source(), extractor->job().job())
            .second) {
      found.push_back(extractor);
    }
  }
  return found;
}

}  // namespace deltaq::server
