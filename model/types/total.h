#pragma once

#include <cstdint>
#include <string>

#include "deltaq/value.h"

namespace deltaq {

// An exact sum of key figures, which may outgrow even 128 bits.
class Total {
 public:
  // `units` counts units of the key figure's last decimal place.
  void Add(Int128 units);

  bool is_zero() const { return high_ == 0 && low_ == 0; }
  std::string ToString(uint8_t scale) const;

 private:
  // The last 18 digits are in `low_`. The two never differ in sign.
  Int128 high_ = 0;
  Int128 low_ = 0;
};

}  // namespace deltaq
