#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/try.h"
#include "deltaq/errors.h"
#include "storage/store.h"

namespace deltaq::storage {

// One source system's keys, under one claim. It closes when the claim is void
// or a commit's outcome is unknown, since its user's memory may then be wrong.
// From then on every call fails with a retryable error. Thread-safe.
class ClaimedStore {
 public:
  ClaimedStore(Store* store, Claim claim)
      : store_(store), claim_(std::move(claim)) {}

  bool closed() const { return closed_; }
  void Close() { closed_ = true; }
  Space space() const { return store_->space(); }

  // `observer` sees each batch once it is committed, and must not block.
  // REQUIRES: no other thread uses this yet.
  void set_after_commit(std::function<void(const WriteBatch&)> observer) {
    after_commit_ = std::move(observer);
  }

  absl::Status CheckOpen() const {
    if (!closed_) {
      return absl::OkStatus();
    }
    return Error(Reason::kUnavailable, "source system " + claim_.system +
                                           " is being reloaded; try again");
  }

  absl::Status CheckClaim() {
    DQ_TRY(CheckOpen());
    return CloseIfClaimIsVoid(store_->CheckClaim(claim_));
  }

  // A single value is never too much.
  absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      std::span<const std::string> keys, size_t max_bytes = SIZE_MAX) {
    DQ_TRY(CheckOpen());
    auto values =
        store_->Get(claim_, keys, keys.size() > 1 ? max_bytes : SIZE_MAX);
    DQ_TRY(CloseIfClaimIsVoid(values.status()));
    return values;
  }

  // Returns the values of the first keys: as many as fit, and at least one.
  absl::StatusOr<std::vector<std::optional<std::string>>> GetFirst(
      std::span<const std::string> keys, size_t max_bytes) {
    auto values = Get(keys, max_bytes);
    return IsTooMuchAtOnce(values.status())
               ? GetFirst(keys.first(keys.size() / 2), max_bytes)
               : std::move(values);
  }

  absl::StatusOr<std::optional<std::string>> GetOne(const std::string& key) {
    DQ_ASSIGN(auto values, Get({&key, 1}));
    return std::move(values.front());
  }

  absl::StatusOr<Page> Scan(const KeyRange& range, size_t max_bytes) {
    DQ_TRY(CheckOpen());
    auto page = store_->Scan(claim_, range, max_bytes);
    DQ_TRY(CloseIfClaimIsVoid(page.status()));
    return page;
  }

  absl::StatusOr<std::string> EndOfQuickDeletion(const KeyRange& range) {
    DQ_TRY(CheckOpen());
    auto end = store_->EndOfQuickDeletion(claim_, range);
    DQ_TRY(CloseIfClaimIsVoid(end.status()));
    return end;
  }

  absl::Status Commit(const WriteBatch& batch, Durability durability) {
    DQ_TRY(CheckOpen());
    const CommitResult result = store_->Commit(claim_, batch, durability);
    if (result.status.ok() && after_commit_) {
      after_commit_(batch);
    }
    if (result.outcome != CommitResult::Outcome::kUnknown) {
      return CloseIfClaimIsVoid(result.status);
    }
    Close();
    return Error(Reason::kUnavailable,
                 "the store did not say whether it took the change (" +
                     std::string(MessageOf(result.status)) + "); try again");
  }

 private:
  absl::Status CloseIfClaimIsVoid(const absl::Status& status) {
    if (!status.ok() && ReasonOf(status) == Reason::kNotOwner) {
      Close();
    }
    return status;
  }

  Store* const store_;
  const Claim claim_;
  std::atomic<bool> closed_ = false;
  std::function<void(const WriteBatch&)> after_commit_;
};

// Reads one source system, and fails with kDamaged unless its data are whole.
// Only the server knows what the keys and values mean, so it supplies this.
using SystemCheck = std::function<absl::Status(ClaimedStore&)>;

// Claims each source system of the store in turn, and runs `check` on it.
inline absl::Status CheckEverySystem(Store& store, const SystemCheck& check) {
  DQ_ASSIGN(const std::vector<std::string> systems, store.ListSystems());
  for (const std::string& system : systems) {
    DQ_ASSIGN(Claim claim, store.ClaimSystem(system));
    ClaimedStore claimed(&store, std::move(claim));
    if (const absl::Status status = check(claimed); !status.ok()) {
      return Error(ReasonOf(status), "source system " + system + ": " +
                                         std::string(MessageOf(status)));
    }
  }
  return absl::OkStatus();
}

// Walks a range page by page. Pages are read at different moments.
class RangeCursor {
 public:
  using Item = std::pair<std::string, std::string>;

  // Reads a page as ClaimedStore::Scan does.
  using Scan = std::function<absl::StatusOr<Page>(const KeyRange&)>;

  RangeCursor(Scan scan, KeyRange range)
      : scan_(std::move(scan)), rest_(std::move(range)) {}
  RangeCursor(ClaimedStore& store, KeyRange range, size_t page_bytes)
      : RangeCursor(
            [&store, page_bytes](const KeyRange& rest) {
              return store.Scan(rest, page_bytes);
            },
            std::move(range)) {}

  // Returns the next item, or null at the end. The item may be moved from, and
  // lasts until the next Peek after a Pop.
  absl::StatusOr<Item*> Peek() {
    if (next_ == page_.items.size() && page_.more) {
      DQ_ASSIGN(page_, scan_(rest_));
      next_ = 0;
      if (!page_.items.empty()) {
        rest_.begin = page_.items.back().first + '\0';
      }
    }
    return next_ == page_.items.size() ? nullptr : &page_.items[next_];
  }

  // The memory of the present page.
  size_t held_bytes() const {
    size_t bytes = 0;
    for (const auto& [key, value] : page_.items) {
      bytes += key.size() + value.size();
    }
    return bytes;
  }

  // REQUIRES: the last Peek returned an item.
  void Pop() { ++next_; }

  // Calls `visit(key, value)`, which returns a status, on each remaining item.
  template <typename Visit>
  absl::Status ForEach(Visit visit) {
    for (;; Pop()) {
      DQ_ASSIGN(Item * item, Peek());
      if (item == nullptr) {
        return absl::OkStatus();
      }
      DQ_TRY(visit(item->first, item->second));
    }
  }

 private:
  Scan scan_;
  KeyRange rest_;
  Page page_{.more = true};
  size_t next_ = 0;
};

}  // namespace deltaq::storage
