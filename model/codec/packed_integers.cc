#include "model/codec/packed_integers.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace deltaq {
namespace {

static_assert(std::endian::native == std::endian::little);

// Set in a block's first byte if it holds the steps between its numbers.
constexpr uint8_t kStepsFlag = 0x80;

// Up to this width, a number and the bits before it in its first byte fit one
// word. Wider ones take all 64 bits.
constexpr unsigned kMaxPackedWidth = 56;

// All arithmetic is unsigned, and wraps.
uint64_t Zigzag(int64_t number) {
  return static_cast<uint64_t>(number) << 1 ^
         static_cast<uint64_t>(number >> 63);
}
uint64_t Unzigzag(uint64_t code) { return code >> 1 ^ -(code & 1); }

int64_t StepTo(const int64_t* number) {
  return static_cast<int64_t>(static_cast<uint64_t>(number[0]) -
                              static_cast<uint64_t>(number[-1]));
}

struct Spread {
  void Cover(int64_t number) {
    low = std::min(low, number);
    high = std::max(high, number);
  }
  uint64_t Offset(int64_t number) const {
    return static_cast<uint64_t>(number) - static_cast<uint64_t>(low);
  }
  unsigned width() const {
    const unsigned bits = std::bit_width(Offset(high));
    return bits > kMaxPackedWidth ? 64 : bits;
  }

  int64_t low = std::numeric_limits<int64_t>::max();
  int64_t high = std::numeric_limits<int64_t>::min();
};

size_t PackedBytes(size_t count, unsigned width) {
  return (count * width + 7) / 8;
}

void PutBits(size_t count, unsigned width, auto bits_at, std::string& out) {
  if (width == 0) {
    return;
  }
  const size_t begin = out.size();
  const size_t end = begin + PackedBytes(count, width);
  out.resize(end + sizeof(uint64_t));
  char* next = out.data() + begin;
  uint64_t pending = 0;
  unsigned filled = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t bits = bits_at(i);
    pending |= bits << filled;
    filled += width;
    if (filled >= 64) {
      std::memcpy(next, &pending, sizeof pending);
      next += sizeof pending;
      filled -= 64;
      pending = filled == 0 ? 0 : bits >> (width - filled);
    }
  }
  std::memcpy(next, &pending, sizeof pending);
  out.resize(end);
}

void TakeBits(std::string_view bytes, size_t count, unsigned width, auto take) {
  if (width == 0) {
    for (size_t i = 0; i < count; ++i) {
      take(i, 0);
    }
    return;
  }
  const uint64_t mask = ~uint64_t{0} >> (64 - width);
  for (size_t i = 0, bit = 0; i < count; ++i, bit += width) {
    uint64_t word = 0;
    if (bit / 8 + sizeof word <= bytes.size()) [[likely]] {
      std::memcpy(&word, bytes.data() + bit / 8, sizeof word);
    } else {
      for (size_t at = bytes.size(); at > bit / 8; --at) {
        word = word << 8 | static_cast<uint8_t>(bytes[at - 1]);
      }
    }
    take(i, word >> bit % 8 & mask);
  }
}

}  // namespace

void PutIntegers(std::span<const int64_t> numbers, std::string& out) {
  if (numbers.empty()) {
    return;
  }
  const int64_t* const data = numbers.data();
  const size_t count = numbers.size();
  Spread values;
  Spread steps;
  values.Cover(data[0]);
  for (size_t i = 1; i < count; ++i) {
    values.Cover(data[i]);
    steps.Cover(StepTo(data + i));
  }
  if (count > 2 && steps.width() < values.width()) {
    out.push_back(static_cast<char>(kStepsFlag | steps.width()));
    PutVarint(Zigzag(steps.low), out);
    PutVarint(Zigzag(data[0]), out);
    PutBits(
        count - 1, steps.width(),
        [=](size_t i) { return steps.Offset(StepTo(data + i + 1)); }, out);
  } else {
    out.push_back(static_cast<char>(values.width()));
    PutVarint(Zigzag(values.low), out);
    PutBits(
        count, values.width(), [=](size_t i) { return values.Offset(data[i]); },
        out);
  }
}

uint8_t PackedReader::Byte() {
  const std::string_view byte = Bytes(1);
  return byte.empty() ? 0 : static_cast<uint8_t>(byte[0]);
}

uint64_t PackedReader::Varint() {
  uint64_t number = 0;
  for (int shift = 0; Require(shift < 64); shift += 7) {
    const uint64_t byte = Byte();
    number |= (byte & 0x7F) << shift;
    if (byte < 0x80) {
      return Require(shift < 63 || byte < 2) ? number : 0;
    }
  }
  return 0;
}

std::string_view PackedReader::Bytes(uint64_t count) {
  if (!Require(count <= rest_.size())) {
    return {};
  }
  const std::string_view bytes(rest_.data(), count);
  rest_.remove_prefix(count);
  return bytes;
}

void PackedReader::Integers(std::span<int64_t> numbers) {
  if (numbers.empty()) {
    return;
  }
  const uint8_t head = Byte();
  const bool steps = (head & kStepsFlag) != 0;
  const unsigned width = head & ~kStepsFlag;
  Require(width <= kMaxPackedWidth || width == 64);
  const uint64_t base = Unzigzag(Varint());
  uint64_t last = steps ? Unzigzag(Varint()) : 0;
  const size_t count = numbers.size() - (steps ? 1 : 0);
  const std::string_view bytes = Bytes(PackedBytes(count, width));

  int64_t* const data = numbers.data();
  if (!ok_) {
    std::ranges::fill(numbers, 0);
  } else if (steps) {
    data[0] = static_cast<int64_t>(last);
    TakeBits(bytes, count, width, [&](size_t i, uint64_t offset) {
      last += base + offset;
      data[i + 1] = static_cast<int64_t>(last);
    });
  } else {
    TakeBits(bytes, count, width, [=](size_t i, uint64_t offset) {
      data[i] = static_cast<int64_t>(base + offset);
    });
  }
}

}  // namespace deltaq
