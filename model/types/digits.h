#pragma once

// Numbers of 1 to 18 digits with leading zeros, eight digits at a time. Both
// functions touch up to seven bytes beyond the digits.

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace deltaq {

// `number` has at most `width` digits.
[[gnu::always_inline]] inline void WriteDigits(uint64_t number, size_t width,
                                               char* out) {
  const auto write = [&out](uint64_t part, size_t digits) {
    // Splits it into two fours, four pairs and eight digits.
    const uint64_t fours = part / 10'000 | part % 10'000 << 32;
    const uint64_t hundreds = fours * 10'486 >> 20 & 0x0000007F0000007F;
    const uint64_t pairs = hundreds | (fours - hundreds * 100) << 16;
    const uint64_t tens = pairs * 103 >> 10 & 0x000F000F000F000F;
    const uint64_t text = tens | (pairs - tens * 10) << 8 | 0x3030303030303030;
    const uint64_t word = text >> 8 * (8 - digits);
    std::memcpy(out, &word, sizeof word);
    out += digits;
  };
  constexpr uint64_t kEight = 100'000'000;
  if (width > 16) {
    write(number / (kEight * kEight), width - 16);
    number %= kEight * kEight;
    width = 16;
  }
  if (width > 8) {
    write(number / kEight, width - 8);
    number %= kEight;
    width = 8;
  }
  write(number, width);
}

inline int64_t ReadDigits(const char* in, size_t width) {
  uint64_t number = 0;
  for (size_t digits = (width - 1) % 8 + 1; width != 0; digits = 8) {
    // Joins eight digits into four pairs, two fours and one number.
    uint64_t word = 0;
    std::memcpy(&word, in, sizeof word);
    word = word << 8 * (8 - digits) & 0x0F0F0F0F0F0F0F0F;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    word = (word * 10'000 + (word >> 32)) & 0xFFFFFFFF;
    number = number * 100'000'000 + word;
    in += digits;
    width -= digits;
  }
  return static_cast<int64_t>(number);
}

}  // namespace deltaq
