#include "server/commit/group_commit.h"

#include <algorithm>
#include <optional>

namespace deltaq::server {

Writer::Writer(Commit commit, std::function<void()> schedule)
    : commit_(std::move(commit)), schedule_(std::move(schedule)) {}

void Writer::Submit(Operation operation) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(operation));
  }
  RunGroup();
}

absl::Status Writer::Run(Operation operation) {
  std::optional<absl::Status> outcome;
  operation.done = [this, &outcome](absl::Status status) {
    const std::lock_guard lock(mutex_);
    outcome = std::move(status);
    changed_.notify_all();
  };
  std::unique_lock lock(mutex_);
  waiting_.push_back(std::move(operation));
  // A blocked caller takes its turn at running groups. Were all threads blocked
  // here, nobody would be left for the scheduled ones.
  while (true) {
    changed_.wait(lock,
                  [&] { return outcome || (!running_ && !waiting_.empty()); });
    if (outcome) {
      return *std::move(outcome);
    }
    lock.unlock();
    RunGroup();
    lock.lock();
  }
}

void Writer::RunGroup() {
  std::unique_lock lock(mutex_);
  if (running_) {
    return;
  }
  std::vector<Operation> group = TakeGroup();
  if (group.empty()) {
    return;
  }
  running_ = true;
  lock.unlock();

  std::vector<absl::Status> outcomes = commit_(group);

  lock.lock();
  running_ = false;
  const bool more = !waiting_.empty();
  lock.unlock();
  // The next group starts on another thread while this one replies.
  if (more) {
    changed_.notify_all();
    schedule_();
  }
  for (size_t i = 0; i < group.size(); ++i) {
    group[i].done(std::move(outcomes[i]));
  }
}

std::vector<Operation> Writer::TakeGroup() {
  std::vector<Operation> group;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Operation& next = waiting_.front();
    if (!group.empty() && (next.alone || group.back().alone)) {
      break;
    }
    if (std::ranges::any_of(next.sources, [this](const std::string& source) {
          return locked_.contains(source);
        })) {
      parked_.push_back(std::move(next));
      continue;
    }
    if (next.locks) {
      locked_.insert(next.sources.begin(), next.sources.end());
    }
    group.push_back(std::move(next));
  }
  return group;
}

bool Writer::IsLocked(const std::string& source) {
  const std::lock_guard lock(mutex_);
  return locked_.contains(source);
}

void Writer::Unlock(std::span<const std::string> sources) {
  std::unique_lock lock(mutex_);
  for (const std::string& source : sources) {
    locked_.erase(source);
  }
  if (parked_.empty()) {
    return;
  }
  waiting_.insert(waiting_.begin(), std::make_move_iterator(parked_.begin()),
                  std::make_move_iterator(parked_.end()));
  parked_.clear();
  lock.unlock();
  changed_.notify_all();
  schedule_();
}

}  // namespace deltaq::server
