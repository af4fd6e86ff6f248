#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/sql/connection.h"
#include "model/types/type_ranges.h"

namespace deltaq::sql {

// Describes a column whose type a database spells as `declared_type`.
ResultColumn DeclaredColumn(std::string name, std::string_view declared_type);

// A type's name taken apart: "timestamp", {3} and " with time zone".
struct TypeParts {
  // Brackets that hold anything but numbers stay in `head`.
  explicit TypeParts(std::string_view type);

  std::string name() const { return head + tail; }
  int NumberOr(size_t index, int absent) const {
    return index < numbers.size() ? numbers[index] : absent;
  }
  // Returns the numbers as "(15,2)", or an empty string if there are none.
  std::string Brackets() const;

  std::string head;
  std::vector<int> numbers;
  std::string tail;
};

// Returns nullopt unless the type holds whole numbers.
std::optional<Bounds> IntegerBounds(const TypeParts& type);

// Returns the labels of "enum('a','b')" or "set('a','b')". Returns none for
// other text, and for labels that a statement or MariaDB's catalog may misread.
std::vector<std::string> LabelsOf(std::string_view type);

}  // namespace deltaq::sql
