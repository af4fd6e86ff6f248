#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/load/tables/sql_target.h"
#include "client/verify/scratch.h"
#include "model/types/total.h"

namespace deltaq::verify {

using load::CanonicalRow;

// The two sides of a comparison. A Side is an index into a BySide.
enum Side : uint8_t { kSource, kTarget };

template <typename T>
using BySide = std::array<T, 2>;

// A key whose rows differ between source and target.
struct Difference {
  enum class Kind : uint8_t { kMissing, kExtra, kChanged };
  struct FieldValues {
    std::string field;
    BySide<std::optional<std::string>> values;
  };

  Kind kind = Kind::kChanged;
  // The key's fields and values. If the subscription lacks part of the key, all
  // characteristics take its place.
  std::vector<std::pair<std::string, std::optional<std::string>>> key;
  // For kChanged, the fields whose values differ.
  std::vector<FieldValues> fields;
};

// The total of one key figure in one unit.
struct FigureTotal {
  std::string field;
  std::optional<std::string> unit;
  BySide<std::string> totals;
};

// The result of comparing one DataSource.
struct Verdict {
  std::string source;
  // In a dso-sum or cube, rows with equal characteristics count as one, and as
  // none if all their sums are zero.
  BySide<uint64_t> rows{};
  std::vector<FigureTotal> totals;
  // Rows of the source that fail the table's rules. They count on neither side.
  uint64_t set_aside_rows = 0;
  uint64_t differing_keys = 0;
  // The first of the differing keys, up to the limit that Finish was given.
  std::vector<Difference> differences;
};

// Compares the rows of a source and a target, which may come in any order. They
// are sorted in a temporary file, so memory does not grow with them.
class Comparison {
 public:
  static absl::StatusOr<Comparison> Make(const v1::SourceView& view,
                                         TargetKind kind,
                                         std::shared_ptr<Scratch> scratch);

  // Cells beyond the view's fields are ignored.
  absl::Status Add(Side side, const CanonicalRow& row);

  // Compares all rows that were added. No call may follow.
  absl::StatusOr<Verdict> Finish(size_t most_differences);

 private:
  struct Group;
  struct KeyRows;

  Comparison() = default;

  void AddFigures(const CanonicalRow& figures, Side side, Group& group) const;
  void CompareGroup(const Group& group, KeyRows& rows, Verdict& verdict) const;
  absl::StatusOr<Difference> Describe(const KeyRows& rows) const;

  std::string source_;
  SchemaPtr schema_;
  bool additive_ = false;
  // Rows have no key, so the sides differ only in how often they have each.
  bool counts_copies_ = false;
  // Indexes into the schema. `key_` identifies a row, `rest_` is compared as it
  // is, and `summed_` is added up before it is compared.
  std::vector<size_t> key_;
  std::vector<size_t> rest_;
  std::vector<size_t> summed_;
  // Each key figure with its unit field.
  std::vector<std::pair<size_t, std::optional<size_t>>> figures_;
  std::map<std::pair<size_t, std::optional<std::string>>, BySide<Total>>
      totals_;
  std::shared_ptr<Scratch> scratch_;
  std::string table_;
  std::string insert_;
};

}  // namespace deltaq::verify
