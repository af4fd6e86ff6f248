#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/load/transform/rules.h"
#include "client/sql/dialect.h"
#include "deltaq/batch.h"
#include "deltaq/target_rules.h"
#include "deltaq/v1/requests.pb.h"

namespace deltaq::load {

// The names of the columns that the loader adds are a permanent format.
inline constexpr std::string_view kDeletedColumn = "deltaq_deleted";
inline constexpr std::string_view kValidFromColumn = "deltaq_valid_from";
inline constexpr std::string_view kValidToColumn = "deltaq_valid_to";
// With the DataSource's key, these are a history's primary key. Both are 0
// while a version is current.
inline constexpr std::string_view kClosingRequestColumn =
    "deltaq_closing_request";
inline constexpr std::string_view kClosingRecordColumn =
    "deltaq_closing_record";

// A table that a lookup reads.
struct LookupTable {
  sql::TableName name;
  SchemaPtr schema;
};

// Rules applied to one view: the table's columns, and where each comes from.
struct Mapping {
  struct Column {
    // Set for a field that is taken as it is. Otherwise `rule` makes the value.
    std::optional<size_t> field;
    const ColumnRule* rule = nullptr;
    // For a lookup.
    LookupTable looks_up;
  };

  using FindLookupTable =
      std::function<absl::StatusOr<LookupTable>(const ColumnRule&)>;

  // Refuses rules that would not give the right rows. `rules` must outlive the
  // result.
  static absl::StatusOr<Mapping> Make(const Rules& rules,
                                      const v1::SourceView& view,
                                      TargetKind kind,
                                      const FindLookupTable& find_lookup_table);

  // The filter, the checks and the formulas.
  std::vector<Expression> Expressions() const;
  // Whether the database has anything to compute for a record.
  bool computes() const;
  // Whether a row of the source may be missing from the table.
  bool drops_rows() const { return rules->where || rules->sets_aside; }
  // Returns the index in `table_schema` of a column that the loader adds.
  std::optional<size_t> Own(std::string_view column) const;
  // Whether the view's change alters, without records, what the rules have
  // read.
  bool IsOutdatedByChange() const;

  const Rules* rules = nullptr;
  TargetKind kind = TargetKind::kDso;
  v1::SourceView source_view;
  SchemaPtr source_schema;
  // These have `columns`, and then the loader's own.
  v1::SourceView table_view;
  SchemaPtr table_schema;
  std::vector<Column> columns;
  // The fields that the database needs to compute, ascending.
  std::vector<size_t> inputs;
  // Those and the fields that the table takes as they are, ascending.
  std::vector<size_t> used_fields;
  // See Destination::variant.
  std::string variant;
};

// Whether the image takes an earlier one back, with its key figures negated.
inline bool IsNegated(RecordMode mode) {
  return mode == RecordMode::kBefore || mode == RecordMode::kReverse;
}

// Returns a field of a record as the source's row had it.
Value TrueValue(const RecordBatch& records, size_t record, size_t field);

// Returns a field id that no field of a DataSource has.
uint32_t IdOfColumn(std::string_view name);

}  // namespace deltaq::load
