#include "server/commit/operation_queue.h"

#include <algorithm>
#include <iterator>

#include "base/check.h"

namespace deltaq::server {

bool OperationQueue::Withdraw(const void* owner) {
  ReviewHeldUp();
  return std::erase_if(ready_, [owner](const Operation& operation) {
           return operation.owner == owner;
         }) != 0;
}

std::vector<Operation> OperationQueue::TakeGroup(size_t max_bytes) {
  std::vector<Operation> group;
  for (size_t bytes = 0; !ready_.empty(); ready_.pop_front()) {
    Operation& next = ready_.front();
    if (!group.empty() &&
        (next.alone || group.back().alone || bytes + next.bytes > max_bytes)) {
      break;
    }
    if (!MustWait(next)) {
      if (next.access == Operation::Access::kLock) {
        Lock(next.sources);
      }
      bytes += next.bytes;
      group.push_back(std::move(next));
    } else if (next.waits) {
      awaited_.insert(next.sources.begin(), next.sources.end());
      held_up_.push_back(std::move(next));
    } else {
      group.push_back({.apply = [](Transaction&) { return Postponed(); },
                       .done = std::move(next.done)});
    }
  }
  return group;
}

bool OperationQueue::MustWait(const Operation& operation) const {
  return std::ranges::any_of(operation.sources, [&](const std::string& source) {
    return IsLocked(source, operation.access) ||
           (operation.access == Operation::Access::kLock &&
            (awaited_.contains(source) || reserved_ticks_.contains(source)));
  });
}

bool OperationQueue::IsLocked(const std::string& source,
                              Operation::Access access) const {
  const auto lock = locks_.find(source);
  return lock != locks_.end() &&
         (!lock->second || access != Operation::Access::kKeys);
}

void OperationQueue::Lock(std::span<const std::string> sources) {
  for (const std::string& source : sources) {
    const bool was_free = locks_.emplace(source, false).second;
    DQ_CHECK(was_free, "a DataSource has one lock");
  }
}

void OperationQueue::AllowAccessByKey(std::span<const std::string> sources) {
  for (const std::string& source : sources) {
    locks_.at(source) = true;
  }
  ReviewHeldUp();
}

void OperationQueue::Unlock(std::span<const std::string> sources) {
  for (const std::string& source : sources) {
    const bool was_locked = locks_.erase(source) == 1;
    DQ_CHECK(was_locked, "only the holder of a DataSource's lock frees it");
  }
  ReviewHeldUp();
}

void OperationQueue::EndReservation(const std::string& source) {
  if (reserved_ticks_.erase(source) != 0) {
    ReviewHeldUp();
  }
}

void OperationQueue::EndAllReservations() {
  reserved_ticks_.clear();
  ReviewHeldUp();
}

void OperationQueue::Tick() {
  for (auto& [source, ticks] : reserved_ticks_) {
    --ticks;
  }
  if (std::erase_if(reserved_ticks_,
                    [](const auto& entry) { return entry.second == 0; }) != 0) {
    ReviewHeldUp();
  }
}

void OperationQueue::ReviewHeldUp() {
  ready_.insert(ready_.begin(), std::make_move_iterator(held_up_.begin()),
                std::make_move_iterator(held_up_.end()));
  held_up_.clear();
  awaited_.clear();
}

}  // namespace deltaq::server
