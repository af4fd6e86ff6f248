#pragma once

// What becomes of a field's values when its type changes.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "deltaq/value.h"

namespace deltaq {

// The later kinds ask more of the server and of targets.
enum class TypeChange : uint8_t {
  kNone,
  // The type holds more, and each value keeps its spelling and its bytes.
  kWider,
  // Each value stays the same number or the same text, so a target can convert
  // its own column. An example is a decimal with more places.
  kCast,
  // The server converts each value, and sends it to targets again. An example
  // is a date that becomes text.
  kRespelled,
  // Some values of the old type would not fit the new one.
  kLossy,
};

TypeChange ChangeOfType(const FieldType& from, const FieldType& to);

// Where a field's values lie under an earlier schema.
struct FieldOrigin {
  // The greatest of the changes between `types`.
  TypeChange change() const;

  // Converts a value of the first type to the last one. The result may point
  // into `value` or into `buffer`.
  // REQUIRES: the first type holds the value, and no change is kLossy.
  Value Convert(Value value, std::string& buffer) const;

  // Absent if the field is newer than that schema.
  std::optional<size_t> index;
  // Each type that the field has had since. A value passes through all of them,
  // so that it ends the same as an equal value that was stored later.
  std::vector<FieldType> types;
};

}  // namespace deltaq
