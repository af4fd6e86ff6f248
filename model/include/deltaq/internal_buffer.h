#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace deltaq::internal {

// What a column keeps its values in; no part of the SDK's interface. Unlike a
// vector, it leaves new elements unset, and holds a record or so in itself.
template <typename T, size_t kInline>
class Buffer {
 public:
  // So many bytes past the end may be read and written, which lets short
  // strings be handled as whole words.
  static constexpr size_t kSlackBytes = 16;

  Buffer() = default;
  explicit Buffer(size_t size) { Extend(size); }
  Buffer(const Buffer& other) { Append(other.data_, other.size_); }
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  ~Buffer() = default;

  Buffer& operator=(const Buffer& other) {
    if (this != &other) {
      Truncate(0);
      Append(other.data_, other.size_);
    }
    return *this;
  }

  Buffer& operator=(Buffer&& other) noexcept {
    inline_ = other.inline_;
    heap_ = std::move(other.heap_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, kInline);
    other.data_ = other.inline_.data();
    data_ = heap_ ? heap_.get() : inline_.data();
    return *this;
  }

  size_t size() const { return size_; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }

  bool HasRoom(size_t count) const { return count <= capacity_ - size_; }

  [[gnu::always_inline]] void MakeRoom(size_t count) {
    if (!HasRoom(count)) [[unlikely]] {
      Grow(std::max(size_ + count, 2 * capacity_));
    }
  }

  // Returns the first of the new elements.
  [[gnu::always_inline]] T* Extend(size_t count) {
    MakeRoom(count);
    return data_ + std::exchange(size_, size_ + count);
  }

  // `from` lies outside this buffer.
  [[gnu::always_inline]] void Append(const T* from, size_t count) {
    std::copy_n(from, count, Extend(count));
  }

  void Truncate(size_t size) { size_ = size; }

 private:
  static constexpr size_t kSlack = kSlackBytes / sizeof(T);

  [[gnu::noinline]] void Grow(size_t capacity) {
    auto larger = std::make_unique_for_overwrite<T[]>(capacity + kSlack);
    std::copy_n(data_, size_, larger.get());
    heap_ = std::move(larger);
    data_ = heap_.get();
    capacity_ = capacity;
  }

  std::array<T, kInline + kSlack> inline_{};
  std::unique_ptr<T[]> heap_;
  T* data_ = inline_.data();
  size_t size_ = 0;
  size_t capacity_ = kInline;
};

using Words = Buffer<int64_t, 2>;
using Chars = Buffer<char, 32>;

}  // namespace deltaq::internal
