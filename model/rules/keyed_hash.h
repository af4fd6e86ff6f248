#pragma once

#include <cstdint>
#include <string_view>

#include "deltaq/column.h"
#include "deltaq/value.h"

namespace deltaq {

inline constexpr uint32_t kKeyedHashDigits = 64;

// Appends, for each value, the HMAC-SHA-256 of its canonical spelling as
// lower-case hex digits. Null stays null.
// REQUIRES: the key is not empty, and `out` is a column of text.
void AppendKeyedHashes(std::string_view key, const FieldType& type,
                       const Column& values, Column& out);

}  // namespace deltaq
