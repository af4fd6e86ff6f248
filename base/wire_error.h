#pragma once

#include "absl/status/status.h"
#include "deltaq/v1/records.pb.h"

namespace deltaq {

// These convert an error to and from the wire's message, with its reason, its
// place and its owner. REQUIRES: the status is not OK.
v1::Error ToWire(const absl::Status& error);
absl::Status FromWire(const v1::Error& error);

}  // namespace deltaq
