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
#include "client/sql/connection.h"
#include "client/verify/total.h"

namespace deltaq::verify {

using load::CanonicalRow;

// Indexes whatever is kept for both.
enum Side : uint8_t { kSource, kTarget };

template <typename T>
using BySide = std::array<T, 2>;

struct Difference {
  enum class Kind : uint8_t { kMissing, kExtra, kChanged };
  struct FieldValues {
    std::string field;
    BySide<std::optional<std::string>> values;
  };

  Kind kind = Kind::kChanged;
  // Names and values. Without a whole key, every characteristic is a part.
  std::vector<std::pair<std::string, std::optional<std::string>>> key;
  // Where a row of the source and one of the target differ.
  std::vector<FieldValues> fields;
};

struct FigureTotal {
  std::string field;
  std::optional<std::string> unit;
  BySide<std::string> totals;
};

struct Verdict {
  std::string source;
  // Where rows add up: after adding them, and without those that are all zero.
  BySide<uint64_t> rows{};
  std::vector<FigureTotal> totals;
  uint64_t differing_keys = 0;
  // The first of them.
  std::vector<Difference> differences;
};

// Compares the rows of a source and a target, which may come in any order. They
// are sorted in a temporary file, so memory does not grow with them.
class Comparison {
 public:
  static absl::StatusOr<Comparison> Make(const v1::SourceView& view,
                                         TargetKind kind);

  absl::Status Add(Side side, const CanonicalRow& row);

  absl::StatusOr<Verdict> Finish(size_t most_differences);

 private:
  struct Group;
  struct KeyRows;

  Comparison() = default;

  void AddFigures(const CanonicalRow& figures, Side side, Group& group) const;
  void Close(const Group& group, KeyRows& rows, Verdict& verdict) const;
  Difference Describe(const KeyRows& rows) const;

  std::string source_;
  SchemaPtr schema_;
  bool additive_ = false;
  // Field indexes: what names a row, what else must be equal, and what is added
  // up before it must be.
  std::vector<size_t> key_;
  std::vector<size_t> rest_;
  std::vector<size_t> summed_;
  // Each key figure with its unit field.
  std::vector<std::pair<size_t, std::optional<size_t>>> figures_;
  std::map<std::pair<size_t, std::optional<std::string>>, BySide<Total>>
      totals_;
  std::unique_ptr<sql::Connection> scratch_;
};

}  // namespace deltaq::verify
