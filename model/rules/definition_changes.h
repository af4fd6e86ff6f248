#pragma once

// How a DataSource may change while it has records and state.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/data_source.h"
#include "model/rules/type_changes.h"

namespace deltaq {

// For each field of a new definition, the index of the field that it continues,
// or nothing if it is new.
using FieldMatches = std::vector<std::optional<size_t>>;

// A field continues the one that its `renamed_from` names, or else the one of
// its own name. Refuses if a field that nothing continues is not in `dropped`.
// Both definitions have passed CheckDefinition.
absl::StatusOr<FieldMatches> MatchFields(const DataSource& from,
                                         const DataSource& to,
                                         std::span<const std::string> dropped);

// Also refuses a change that stored records or state would not survive. New
// fields may stand anywhere, but the key fields keep their order.
absl::Status CheckChange(const DataSource& from, const DataSource& to,
                         std::span<const std::string> dropped = {});

// Returns the records under a later schema. `origins` has an element for each
// of its fields. A value that its old type did not hold becomes a misfit.
RecordBatch Conform(RecordBatch batch, const SchemaPtr& schema,
                    std::span<const FieldOrigin> origins);

}  // namespace deltaq
