#include "server/commit/background_work.h"

#include <algorithm>
#include <utility>

namespace deltaq::server {

void BackgroundWork::Run(Work work) {
  Post(std::make_shared<Job>(Job{std::move(work)}));
}

void BackgroundWork::Resume() {
  std::vector<std::shared_ptr<Job>> jobs;
  {
    const MutexLock lock(mutex_);
    jobs.swap(paused_);
  }
  for (std::shared_ptr<Job>& job : jobs) {
    Post(std::move(job));
  }
}

absl::Status BackgroundWork::trouble() {
  const MutexLock lock(mutex_);
  return held_up_jobs_ == 0 ? absl::OkStatus() : last_failure_;
}

void BackgroundWork::Post(std::shared_ptr<Job> job) {
  environment_.post([this, job = std::move(job)] { Step(job); });
}

void BackgroundWork::Step(std::shared_ptr<Job> job) {
  const Work& work = job->work;
  const absl::StatusOr<bool> more = work.step();
  if (IsRetryable(more.status())) {
    if (work.on_pause) {
      work.on_pause();
    }
    if (Pause(job, more.status())) {
      return;
    }
  }
  if (std::exchange(job->is_held_up, false)) {
    const MutexLock lock(mutex_);
    --held_up_jobs_;
  }
  if (more.value_or(false)) {
    Post(std::move(job));
  } else if (work.on_end) {
    work.on_end(more.status());
  }
}

bool BackgroundWork::Pause(const std::shared_ptr<Job>& job,
                           const absl::Status& failure) {
  const MutexLock lock(mutex_);
  // The last Resume may have passed.
  if (store_.closed()) {
    return false;
  }
  held_up_jobs_ += std::exchange(job->is_held_up, true) ? 0 : 1;
  last_failure_ = failure;
  paused_.push_back(job);
  return true;
}

}  // namespace deltaq::server
