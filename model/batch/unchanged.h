#pragma once

// Finds the values that a producer has marked as unchanged: see Unchanged in
// deltaq/batch.h. To all other code, they read as null.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "deltaq/batch.h"

namespace deltaq {

// Where a value comes from. The hashes of named LUWs depend on these numbers.
enum class ValueSource : uint8_t {
  kRecord = 0,
  // The row that the state holds under the record's key.
  kStoredRow = 1,
  // The row that the previous record has deleted.
  kDeletedRow = 2,
};

ValueSource SourceOfValue(const RecordBatch& batch, size_t record,
                          size_t field);

// The fields in which some record has an unchanged value, ascending.
std::vector<size_t> FieldsWithUnchangedValues(const RecordBatch& batch);

}  // namespace deltaq
