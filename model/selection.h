#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/subscription.h"

namespace deltaq {

// Reads F=V, F!=V, F<V, F<=V, F>V, F>=V, F=LOW..HIGH, F!=LOW..HIGH, F~PATTERN
// and F!~PATTERN.
absl::StatusOr<Range> ParseRange(std::string_view expression);

// A range table, bound to a schema. A default one passes everything.
class Selection {
 public:
  Selection() = default;

  // Refuses an unknown field, or a bound that is no value of its field.
  static absl::StatusOr<Selection> Compile(const Schema& schema,
                                           std::span<const Range> ranges);

  // Passes only what passes both. Both are bound to one schema.
  void Narrow(Selection other);

  bool passes_all() const;
  bool Matches(const RecordBatch& batch, size_t record) const;
  bool Matches(std::span<const Value> row) const;
};

}  // namespace deltaq
