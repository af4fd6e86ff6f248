#pragma once

// Conversions between the model and the wire's messages. FromWire refuses what
// the model cannot hold, and fills in defaults; it checks no delta rule.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/wire_error.h"
#include "deltaq/batch.h"
#include "deltaq/data_source.h"
#include "deltaq/subscription.h"
#include "deltaq/v1/definitions.pb.h"
#include "deltaq/v1/records.pb.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/timestamp.pb.h"

namespace deltaq {

v1::Field ToWire(const Field& field);
v1::DataSource ToWire(const DataSource& source);
v1::Range ToWire(const Range& range);
// Leaves the hash keys out, so that no answer can carry one.
v1::Subscription ToWire(const Subscription& subscription);
google::protobuf::Timestamp ToWire(absl::Time time);
google::protobuf::Duration ToWire(absl::Duration duration);

absl::StatusOr<std::vector<Field>> FromWire(
    const google::protobuf::RepeatedPtrField<v1::Field>& fields);
absl::StatusOr<DataSource> FromWire(const v1::DataSource& source);
absl::StatusOr<std::vector<Range>> FromWire(
    const google::protobuf::RepeatedPtrField<v1::Range>& ranges);
absl::StatusOr<Subscription> FromWire(const v1::Subscription& subscription);
absl::Time FromWire(const google::protobuf::Timestamp& time);
absl::Duration FromWire(const google::protobuf::Duration& duration);

v1::Row ToRow(const RecordBatch& batch, size_t record);
v1::Rows ToRows(const RecordBatch& batch);

// Errors are RecordErrors of `source`, which has had `earlier_records` in this
// LUW before these.
absl::StatusOr<RecordBatch> FromRows(const v1::Rows& rows,
                                     const SchemaPtr& schema,
                                     std::string_view source,
                                     uint64_t earlier_records);

}  // namespace deltaq
