#include "server/commit/watchers.h"

#include <utility>

namespace deltaq::server {

std::shared_ptr<void> Watchers::Add(const std::vector<std::string>& topics,
                                    std::function<void()> wake) {
  auto watcher = std::make_shared<Watcher>();
  watcher->wake = std::move(wake);
  const MutexLock lock(mutex_);
  for (const std::string& topic : topics) {
    List& list = lists_[topic];
    std::erase_if(list, [](const auto& other) { return other.expired(); });
    list.push_back(watcher);
  }
  return watcher;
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
  for (const std::weak_ptr<Watcher>& entry : list) {
    const std::shared_ptr<Watcher> watcher = entry.lock();
    if (watcher && !watcher->woken.exchange(true)) {
      watcher->wake();
    }
  }
}

}  // namespace deltaq::server
