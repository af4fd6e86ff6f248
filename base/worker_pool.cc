#include "base/worker_pool.h"

#include <algorithm>
#include <future>
#include <memory>
#include <system_error>
#include <utility>

namespace deltaq {

WorkerPool::WorkerPool(size_t threads) : conditions_(threads) {
  for (Condition& wake : conditions_) {
    threads_.emplace_back([this, &wake] { Work(wake); });
  }
}

void WorkerPool::Post(std::function<void()> task) {
  Condition* latest = nullptr;
  {
    const MutexLock lock(mutex_);
    if (has_ended_) {
      return;
    }
    tasks_.push_back(std::move(task));
    if (sleeping_.empty()) {
      StartExtraThread();
      return;
    }
    latest = sleeping_.back();
    sleeping_.pop_back();
  }
  latest->NotifyAll();
}

void WorkerPool::RunBoth(absl::FunctionRef<void()> first,
                         absl::FunctionRef<void()> second) {
  const auto task = std::make_shared<std::packaged_task<void()>>(first);
  std::future<void> done = task->get_future();
  Post([task] { (*task)(); });
  second();
  done.get();
}

void WorkerPool::AllowExtraThreads(size_t most) {
  const MutexLock lock(mutex_);
  max_extra_threads_ = most;
  for (size_t waiting = tasks_.size(); waiting > 0 && StartExtraThread();) {
    --waiting;
  }
}

bool WorkerPool::StartExtraThread() {
  if (extra_threads_ >= max_extra_threads_) {
    return false;
  }
  try {
    std::thread(&WorkerPool::WorkUntilIdle, this).detach();
  } catch (const std::system_error&) {
    return false;
  }
  ++extra_threads_;
  ++running_tasks_;
  return true;
}

void WorkerPool::WorkUntilIdle() {
  while (true) {
    std::function<void()> task;
    {
      const MutexLock lock(mutex_);
      if (tasks_.empty() || max_extra_threads_ == 0) {
        --extra_threads_;
        --running_tasks_;
        if (joining_) {
          WakeAll();
        }
        return;
      }
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
    task();
  }
}

void WorkerPool::Join() {
  {
    const MutexLock lock(mutex_);
    joining_ = true;
  }
  WakeAll();
  threads_.clear();
}

void WorkerPool::WakeAll() {
  std::ranges::for_each(conditions_, &Condition::NotifyAll);
}

void WorkerPool::Work(Condition& wake) {
  for (bool has_run = false;; has_run = true) {
    std::function<void()> task;
    {
      const MutexLock lock(mutex_);
      running_tasks_ -= has_run ? 1 : 0;
      while (tasks_.empty()) {
        // A running task may post another and wait for it.
        if (joining_ && running_tasks_ == 0) {
          has_ended_ = true;
          WakeAll();
          return;
        }
        sleeping_.push_back(&wake);
        wake.Wait(mutex_);
        std::erase(sleeping_, &wake);
      }
      task = std::move(tasks_.front());
      tasks_.pop_front();
      ++running_tasks_;
    }
    task();
  }
}

}  // namespace deltaq
