#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "deltaq/data_source.h"

namespace deltaq {

// For source systems, DataSources, subscriptions and jobs. `what` names the
// kind in the error.
absl::Status CheckName(std::string_view what, std::string_view name);

// Refuses a definition that contradicts itself, and fills in what its process
// implies.
absl::StatusOr<DataSource> CheckDefinition(DataSource source);

// Refuses a change that stored records or state would not survive. Both
// definitions have passed CheckDefinition. New fields may stand anywhere, but
// the key fields keep their order.
absl::Status CheckChange(const DataSource& from, const DataSource& to);

// The records under an older or newer version of their schema. Fields match by
// name; those that the batch lacks are null.
RecordBatch Conform(RecordBatch batch, const SchemaPtr& schema);

}  // namespace deltaq
