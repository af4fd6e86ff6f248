#include "server/commit/watchers.h"

#include <utility>

namespace deltaq::server {

std::shared_ptr<void> Watchers::Add(const std::vector<std::string>& topics,
                                    Watcher watcher) {
  auto entry = std::make_shared<Entry>();
  entry->watcher = std::move(watcher);
  const MutexLock lock(mutex_);
  for (const std::string& topic : topics) {
    List& list = lists_[topic];
    std::erase_if(list, [](const auto& other) { return other.expired(); });
    list.push_back(entry);
  }
  return entry;
}

void Watchers::Invite(const std::string& topic, const Transaction& transaction,
                      absl::FunctionRef<void(Operation)> join) {
  List list;
  {
    const MutexLock lock(mutex_);
    if (const auto found = lists_.find(topic); found != lists_.end()) {
      list = found->second;
    }
  }
  for (const std::weak_ptr<Entry>& listed : list) {
    const std::shared_ptr<Entry> entry = listed.lock();
    if (!entry || entry->ended || !entry->watcher.join) {
      continue;
    }
    if (std::optional<Operation> operation = entry->watcher.join(transaction)) {
      entry->ended = true;
      join(*std::move(operation));
    }
  }
}

void Watchers::Wake(const std::string& topic) {
  List list;
  {
    const MutexLock lock(mutex_);
    if (auto node = lists_.extract(topic)) {
      list = std::move(node.mapped());
    }
  }
  WakeEach(list);
}

void Watchers::WakeAll() {
  std::map<std::string, List> lists;
  {
    const MutexLock lock(mutex_);
    lists.swap(lists_);
  }
  for (const auto& [topic, list] : lists) {
    WakeEach(list);
  }
}

void Watchers::WakeEach(const List& list) {
  for (const std::weak_ptr<Entry>& listed : list) {
    const std::shared_ptr<Entry> entry = listed.lock();
    if (entry && !entry->ended.exchange(true)) {
      entry->watcher.wake();
    }
  }
}

}  // namespace deltaq::server
