#include "storage/memory_store.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"

namespace deltaq::storage {

void MemoryStore::System::Apply(const WriteBatch::Change& change) {
  using Kind = WriteBatch::Change::Kind;
  const auto covered = [&](const std::string& key) {
    return change.kind == Kind::kDeleteRange ? key < change.value
                                             : key == change.key;
  };
  auto item = items.lower_bound(change.key);
  while (item != items.end() && covered(item->first)) {
    synced.try_emplace(item->first, std::move(item->second));
    item = items.erase(item);
  }
  if (change.kind == Kind::kPut) {
    synced.try_emplace(change.key, std::nullopt);
    items.emplace_hint(item, change.key, change.value);
  }
}

void MemoryStore::set_commit_hook(
    std::function<Fault(const WriteBatch&)> hook) {
  const MutexLock lock(mutex_);
  commit_hook_.swap(hook);
}

void MemoryStore::set_read_hook(std::function<absl::Status()> hook) {
  const MutexLock lock(mutex_);
  read_hook_.swap(hook);
}

void MemoryStore::set_space(Space space) {
  const MutexLock lock(mutex_);
  space_ = space;
}

void MemoryStore::Crash() {
  const MutexLock lock(mutex_);
  for (auto& [name, system] : systems_) {
    ++system.token;
    for (auto& [key, value] : std::exchange(system.synced, {})) {
      if (value) {
        system.items[key] = *std::move(value);
      } else {
        system.items.erase(key);
      }
    }
  }
}

absl::StatusOr<std::vector<std::string>> MemoryStore::ListSystems() {
  const MutexLock lock(mutex_);
  std::vector<std::string> names;
  names.reserve(systems_.size());
  for (const auto& [name, system] : systems_) {
    names.push_back(name);
  }
  return names;
}

absl::StatusOr<Claim> MemoryStore::ClaimSystem(const std::string& system) {
  const MutexLock lock(mutex_);
  System& claimed = systems_[system];
  claimed.synced.clear();
  return Claim{system, ++claimed.token};
}

absl::Status MemoryStore::CheckClaim(const Claim& claim) {
  const MutexLock lock(mutex_);
  return Find(claim).status();
}

absl::StatusOr<std::vector<std::optional<std::string>>> MemoryStore::Get(
    const Claim& claim, std::span<const std::string> keys, size_t max_bytes) {
  DQ_TRY(RunReadHook());
  const MutexLock lock(mutex_);
  DQ_ASSIGN(const System* system, Find(claim));
  std::vector<std::optional<std::string>> values(keys.size());
  size_t bytes = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (auto item = system->items.find(keys[i]); item != system->items.end()) {
      values[i] = item->second;
      bytes += item->second.size();
    }
  }
  if (bytes > max_bytes) {
    return TooMuchAtOnce();
  }
  return values;
}

absl::StatusOr<Page> MemoryStore::Scan(const Claim& claim,
                                       const KeyRange& range,
                                       size_t max_bytes) {
  DQ_TRY(RunReadHook());
  const MutexLock lock(mutex_);
  DQ_ASSIGN(const System* system, Find(claim));
  Page page;
  size_t bytes = 0;
  for (auto item = system->items.lower_bound(range.begin);
       item != system->items.end() && item->first < range.end; ++item) {
    if (!page.items.empty() && bytes >= max_bytes) {
      page.more = true;
      break;
    }
    bytes += item->first.size() + item->second.size();
    page.items.emplace_back(*item);
  }
  return page;
}

CommitResult MemoryStore::Commit(const Claim& claim, const WriteBatch& batch,
                                 Durability durability) {
  using Outcome = CommitResult::Outcome;
  const Fault fault = RunCommitHook(batch);
  const MutexLock lock(mutex_);
  const absl::StatusOr<System*> system = Find(claim);
  if (!system.ok()) {
    return {Outcome::kRejected, system.status()};
  }
  if (fault == Fault::kRejected) {
    return {Outcome::kRejected,
            Error(Reason::kOverloaded, "the store rejected the commit")};
  }
  if (fault != Fault::kUnknownLost) {
    for (const WriteBatch::Change& change : batch.changes) {
      (*system)->Apply(change);
    }
    if (durability == Durability::kSynced) {
      (*system)->synced.clear();
    }
  }
  if (fault != Fault::kNone) {
    return {Outcome::kUnknown,
            Error(Reason::kUnavailable, "the commit's outcome is unknown")};
  }
  return {};
}

absl::StatusOr<std::string> MemoryStore::EndOfQuickDeletion(
    const Claim& claim, const KeyRange& range) {
  const MutexLock lock(mutex_);
  DQ_ASSIGN(const System* system, Find(claim));
  const auto item = std::ranges::next(system->items.lower_bound(range.begin), 3,
                                      system->items.end());
  return item == system->items.end() ? range.end
                                     : std::min(item->first, range.end);
}

Space MemoryStore::space() const {
  const MutexLock lock(mutex_);
  return space_;
}

absl::Status MemoryStore::RunReadHook() {
  std::function<absl::Status()> hook;
  {
    const MutexLock lock(mutex_);
    hook = read_hook_;
  }
  return hook ? hook() : absl::OkStatus();
}

MemoryStore::Fault MemoryStore::RunCommitHook(const WriteBatch& batch) {
  std::function<Fault(const WriteBatch&)> hook;
  {
    const MutexLock lock(mutex_);
    hook = commit_hook_;
  }
  return hook ? hook(batch) : Fault::kNone;
}

absl::StatusOr<MemoryStore::System*> MemoryStore::Find(const Claim& claim) {
  const auto system = systems_.find(claim.system);
  if (system == systems_.end() || system->second.token != claim.token) {
    return NotOwnerError(claim.system, "");
  }
  return &system->second;
}

}  // namespace deltaq::storage
