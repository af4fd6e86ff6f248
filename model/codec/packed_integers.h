#pragma once

// The bottom layer of docs/package-format.md: varints, and blocks of integers
// packed into as few bits as their spread needs.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace deltaq {

inline void PutVarint(uint64_t number, std::string& out) {
  for (; number >= 0x80; number >>= 7) {
    out.push_back(static_cast<char>(number | 0x80));
  }
  out.push_back(static_cast<char>(number));
}

// The block does not hold the count. An empty one takes no bytes.
void PutIntegers(std::span<const int64_t> numbers, std::string& out);

// Reads untrusted bytes. After the first fault it yields zeros and empty
// strings, so callers need to look at ok() only before they rely on a result.
class PackedReader {
 public:
  explicit PackedReader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }
  bool at_end() const { return rest_.empty(); }

  // Records a fault unless the condition holds, and returns ok().
  bool Require(bool condition) {
    if (!condition) {
      ok_ = false;
      rest_ = {};
    }
    return ok_;
  }

  uint8_t Byte();
  uint64_t Varint();
  std::string_view Bytes(uint64_t count);
  void Integers(std::span<int64_t> numbers);

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace deltaq
