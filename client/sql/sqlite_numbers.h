#pragma once

#include <cstdint>

#include "deltaq/value.h"

namespace deltaq::sql {

// A number in SQLite is a double, which holds this many digits exactly.
inline constexpr uint32_t kSqliteDigits = 15;

// Whether the type is a decimal that is too long for that, and is stored as
// text.
inline bool IsTextInSqlite(const FieldType& type) {
  return type.kind == FieldType::Kind::kDecimal && type.length > kSqliteDigits;
}

}  // namespace deltaq::sql
