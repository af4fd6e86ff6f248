#pragma once

// The package: a batch as packed, compressed columns. It is both the wire's
// column encoding and the payload of a queue entry.

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"

namespace deltaq {

std::string EncodePackage(const RecordBatch& batch);

// The same, but far quicker, for a batch that was decoded from `package`, and
// of which only the record modes have changed.
std::string ReplaceModes(std::string_view package, const RecordBatch& batch);

struct PackageSize {
  size_t records = 0;
  // RecordBatch::bytes() of its content.
  size_t bytes = 0;
};

// Reads only the header. DecodePackage refuses a package that exceeds this
// size, so a caller can use it to bound memory.
absl::StatusOr<PackageSize> MeasurePackage(std::string_view package);

// Appends the package's records to a batch of the schema that it was encoded
// with. Safe on any bytes, but does not check that values fit their types.
// After an error, the batch may only be cleared or destroyed.
absl::Status DecodePackage(std::string_view package, RecordBatch& batch);

}  // namespace deltaq
