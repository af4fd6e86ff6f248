#pragma once

// Stored times, totals and messages in the form that callers get.

#include <cstdint>
#include <string>

#include "deltaq/v1/records.pb.h"
#include "google/protobuf/timestamp.pb.h"
#include "server/format/stored.pb.h"

namespace deltaq::server {

// Returns a new timestamp for a set_allocated_ method, or null if `micros` is
// 0, which stands for "never".
google::protobuf::Timestamp* ReportTime(int64_t micros);

v1::Totals ReportTotals(const stored::Totals& totals);

// What a DataSource queued between two of its running totals.
v1::Totals ReportBetween(const stored::Totals& start,
                         const stored::Totals& end);

// Cuts a caller's message to a length that is worth storing.
std::string Shortened(const std::string& message);

}  // namespace deltaq::server
