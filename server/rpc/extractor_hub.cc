#include "server/rpc/extractor_hub.h"

#include <atomic>
#include <set>
#include <utility>

#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server {

struct AttachedExtractor::Waiter {
  Done done;
  std::atomic<bool> told = false;
  std::shared_ptr<void> timer;
};

AttachedExtractor::AttachedExtractor(Job job, CallPtr call, Threads& threads,
                                     absl::Duration time_limit)
    : job_(std::move(job)),
      call_(std::move(call)),
      threads_(threads),
      time_limit_(time_limit) {}

AttachedExtractor::~AttachedExtractor() {
  const absl::Status detached = Failure("detached before it had finished");
  Tell(this_run_, detached);
  Tell(next_run_, detached);
}

void AttachedExtractor::Confirm() { Send(0); }

std::shared_ptr<void> AttachedExtractor::Run(Done done) {
  const auto waiter = std::make_shared<Waiter>();
  waiter->done = std::move(done);
  waiter->timer = threads_.After(
      time_limit_,
      [waiters = Waiters{waiter},
       late = Failure(fmt::format("did not finish within {}, the server's "
                                  "extractor_time_limit",
                                  absl::FormatDuration(time_limit_)))] {
        Tell(waiters, late);
      });
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(next_run_, [](const auto& other) { return other.expired(); });
    next_run_.push_back(waiter);
  }
  StartRunIfDue();
  return waiter;
}

absl::Status AttachedExtractor::Finish(
    const v1::ServeExtractorRequest::Finished& finished) {
  Waiters waiters;
  {
    const std::lock_guard lock(mutex_);
    if (!running_ || finished.run() != run_) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("run {} is not under way", finished.run()));
    }
    running_ = false;
    waiters.swap(this_run_);
  }
  Tell(waiters, finished.error().empty()
                    ? absl::OkStatus()
                    : Failure("failed: " + finished.error()));
  StartRunIfDue();
  return absl::OkStatus();
}

void AttachedExtractor::Tell(const Waiters& waiters,
                             const absl::Status& outcome) {
  for (const auto& weak : waiters) {
    if (const auto waiter = weak.lock();
        waiter && !waiter->told.exchange(true)) {
      waiter->done(outcome);
    }
  }
}

absl::Status AttachedExtractor::Failure(std::string_view what) const {
  return Error(Reason::kExtractorFailed,
               fmt::format("no request was opened, because extractor job {} of "
                           "{} {}",
                           job_.job(), job_.source(), what));
}

void AttachedExtractor::StartRunIfDue() {
  std::unique_lock lock(mutex_);
  if (sending_ || running_ || next_run_.empty()) {
    return;
  }
  sending_ = running_ = true;
  this_run_.swap(next_run_);
  const uint64_t run = ++run_;
  lock.unlock();
  Send(run);
}

void AttachedExtractor::Send(uint64_t run) {
  v1::ServeExtractorResponse message;
  message.set_run(run);
  message.mutable_time_limit()->set_seconds(absl::ToInt64Seconds(time_limit_));
  call_->Send(message, [self = shared_from_this()] {
    {
      const std::lock_guard lock(self->mutex_);
      self->sending_ = false;
    }
    self->StartRunIfDue();
  });
}

std::shared_ptr<AttachedExtractor> ExtractorHub::Attach(
    AttachedExtractor::Job job, CallPtr call) {
  auto extractor = std::make_shared<AttachedExtractor>(
      std::move(job), std::move(call), threads_, time_limit_);
  const std::lock_guard lock(mutex_);
  std::erase_if(attached_, [](const auto& other) { return other.expired(); });
  attached_.insert(attached_.begin(), extractor);
  return extractor;
}

void ExtractorHub::Detach(AttachedExtractor& extractor) {
  const std::weak_ptr<AttachedExtractor> gone = extractor.weak_from_this();
  const std::lock_guard lock(mutex_);
  std::erase_if(attached_, [&](const auto& other) {
    return !other.owner_before(gone) && !gone.owner_before(other);
  });
}

ExtractorHub::Extractors ExtractorHub::Find(std::string_view system) {
  std::unique_lock lock(mutex_);
  const auto attached = attached_;
  lock.unlock();

  Extractors found;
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
