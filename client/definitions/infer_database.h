#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/definitions/proposal.h"
#include "client/extract/relation.h"

namespace deltaq::definitions {

// Proposes a definition for whichever of `table` and `query` is not empty. Its
// types hold every value that is there now. Unless `proposal` names a key, the
// table's primary key is used.
absl::StatusOr<DataSource> InferFromDatabase(const Proposal& proposal,
                                             std::string_view url,
                                             std::string_view table,
                                             std::string_view query);

// Some columns of a table, whose types the caller has found in the catalog.
struct ColumnsToSurvey {
  extract::Relation relation;
  // As SourceDialect::CatalogTypes returns them.
  std::vector<std::string> catalog_types;
  std::vector<std::string> key;
  // Without this, each column is trusted to hold only values that the field of
  // its declared type holds.
  bool reads_values = true;
  // The types must suit ColumnReader::BeStrict, and keep different keys apart.
  // A key that declares no places gets none unless its values need them.
  bool is_strict = false;
  // These columns become floats rather than decimals that SQLite would store as
  // text, provided that a float holds each of their values.
  std::vector<std::string> floats_if_long;
};

// Returns each column with its field's type and native type.
absl::StatusOr<std::vector<SeenColumn>> SurveyColumns(
    sql::Connection& database, const ColumnsToSurvey& columns);

}  // namespace deltaq::definitions
