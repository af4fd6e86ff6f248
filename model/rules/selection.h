#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/subscription.h"

namespace deltaq {

// Reads F=V, F!=V, F<V, F<=V, F>V, F>=V, F=LOW..HIGH, F!=LOW..HIGH, F~PATTERN
// and F!~PATTERN. Those with ! exclude, so that several of them all hold.
absl::StatusOr<Range> ParseRange(std::string_view expression);

// A range table, bound to a schema. A default one passes everything.
//
// Null matches no EQ, LT, LE, GT, GE, BT or CP, and so every NE, NB and NP. The
// exception is an empty `low` with EQ or NE, which means null or empty.
class Selection {
 public:
  Selection() = default;

  // Refuses an unknown field, or a bound that is no value of its field.
  static absl::StatusOr<Selection> Compile(const Schema& schema,
                                           std::span<const Range> ranges);

  // Makes this selection pass only the records that `other` passes too.
  // REQUIRES: both are bound to the same schema.
  void Narrow(Selection other);

  bool passes_all() const { return rules_.empty(); }
  bool Matches(const RecordBatch& batch, size_t record) const;
  bool Matches(std::span<const Value> row) const;

 private:
  class FieldRule;

  std::vector<std::shared_ptr<const FieldRule>> rules_;
};

}  // namespace deltaq
