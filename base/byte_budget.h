#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>

namespace deltaq {

// Bounds the memory of work in flight. Thread-safe.
class ByteBudget {
 private:
  struct Return {
    void operator()(ByteBudget* budget) const { budget->used_ -= bytes; }
    size_t bytes;
  };

 public:
  // Gives its bytes back when it is destroyed.
  using Lease = std::unique_ptr<ByteBudget, Return>;

  explicit ByteBudget(size_t capacity) : capacity_(capacity) {}

  // Returns null if that many bytes are not free. No lease counts as more than
  // three quarters of the budget, so even the largest piece of work gets its
  // turn, and small ones go on beside it.
  Lease TryLease(size_t bytes) {
    bytes = std::min(bytes, capacity_ - capacity_ / 4);
    const size_t before = used_.fetch_add(bytes);
    Lease lease(this, Return{bytes});
    if (before + bytes > capacity_) {
      lease.reset();
    }
    return lease;
  }

  size_t used() const { return used_; }
  size_t capacity() const { return capacity_; }

 private:
  const size_t capacity_;
  std::atomic<size_t> used_ = 0;
};

}  // namespace deltaq
