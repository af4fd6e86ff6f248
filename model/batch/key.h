#pragma once

#include <cstddef>
#include <string>

#include "deltaq/batch.h"

namespace deltaq {

// Appends a record's key as bytes that sort like its values and do not change
// when the key's fields are widened. The state is stored under these.
void AppendKey(const RecordBatch& batch, size_t record, std::string& out);

bool SameKey(const RecordBatch& batch, size_t a, size_t b);

// Reads "VBELN=0000004711, POSNR=000010".
std::string DescribeKey(const RecordBatch& batch, size_t record);

}  // namespace deltaq
