#pragma once

// A stamp says when a record was committed. It travels as two fields after the
// record's own.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"

namespace deltaq {

inline constexpr std::string_view kPositionField = "deltaq_position";
inline constexpr std::string_view kCommitTimeField = "deltaq_commit_time";
inline constexpr size_t kStampFields = 2;

struct Stamp {
  uint64_t position = 0;
  // Since 1970.
  int64_t commit_microseconds = 0;
};

// Returns a commit time as a value of its field.
Int128 TicksOfStamp(int64_t commit_microseconds);

// Returns the fields of `schema`, followed by those of a stamp.
SchemaPtr WithStampFields(const Schema& schema);

// Refuses a schema that has a field named like one of a stamp's.
absl::Status CheckRoomForStamps(std::string_view source, const Schema& schema);

// Appends all records with this stamp. REQUIRES: `out` has the schema that
// WithStampFields gives for theirs.
void AppendStamped(const RecordBatch& records, Stamp stamp, RecordBatch& out);

// REQUIRES: the records have stamps.
RecordBatch WithoutStamps(const RecordBatch& records);

}  // namespace deltaq
