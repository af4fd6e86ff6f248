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

  absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      std::span<const std::string> keys) {
    DQ_TRY(CheckOpen());
    auto values = store_->Get(claim_, keys);
    DQ_TRY(CloseIfClaimIsVoid(values.status()));
    return values;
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

  absl::Status Commit(const WriteBatch& batch, Durability durability) {
    DQ_TRY(CheckOpen());
    const CommitResult result = store_->Commit(claim_, batch, durability);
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

  RangeCursor(ClaimedStore& store, KeyRange range, size_t page_bytes)
      : store_(&store), rest_(std::move(range)), page_bytes_(page_bytes) {}

  // Returns the next item, or null at the end. The item may be moved from, and
  // lasts until the next Peek after a Pop.
  absl::StatusOr<Item*> Peek() {
    if (next_ == page_.items.size() && page_.more) {
      DQ_ASSIGN(page_, store_->Scan(rest_, page_bytes_));
      next_ = 0;
      if (!page_.items.empty()) {
        rest_.begin = page_.items.back().first + '\0';
      }
    }
    return next_ == page_.items.size() ? nullptr : &page_.items[next_];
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
  ClaimedStore* store_;
  KeyRange rest_;
  size_t page_bytes_;
  Page page_{.more = true};
  size_t next_ = 0;
};

}  // namespace deltaq::storage
