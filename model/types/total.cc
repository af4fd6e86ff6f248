#include "model/types/total.h"

#include <algorithm>

#include "fmt/format.h"

namespace deltaq {

void Total::Add(Int128 units) {
  constexpr Int128 kBase = 1'000'000'000'000'000'000;
  low_ += units;
  if (low_ >= kBase || low_ <= -kBase) {
    high_ += low_ / kBase;
    low_ %= kBase;
  }
  if (high_ > 0 && low_ < 0) {
    --high_;
    low_ += kBase;
  } else if (high_ < 0 && low_ > 0) {
    ++high_;
    low_ -= kBase;
  }
}

std::string Total::ToString(uint8_t scale) const {
  const int sign = high_ < 0 || low_ < 0 ? -1 : 1;
  std::string digits = fmt::format("{:021}{:018}", sign * high_, sign * low_);
  digits.erase(
      0, std::min(digits.find_first_not_of('0'), digits.size() - scale - 1));
  if (scale > 0) {
    digits.insert(digits.size() - scale, ".");
  }
  return sign < 0 ? "-" + digits : digits;
}

}  // namespace deltaq
