#include "model/types/arithmetic.h"

#include "model/types/type_ranges.h"

namespace deltaq {

Value Negate(const Value& figure) {
  return IsNull(figure) ? figure : Value(-std::get<Int128>(figure));
}

std::optional<Value> Sum(const FieldType& type, const Value& a,
                         const Value& b) {
  if (IsNull(a) || IsNull(b)) {
    return IsNull(a) ? b : a;
  }
  Int128 sum = 0;
  if (__builtin_add_overflow(std::get<Int128>(a), std::get<Int128>(b), &sum) ||
      !BoundsOf(type, /*key_figure=*/true).Hold(sum)) {
    return std::nullopt;
  }
  return sum;
}

}  // namespace deltaq
