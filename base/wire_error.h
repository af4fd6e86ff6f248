#pragma once

#include "absl/status/status.h"
#include "deltaq/v1/records.pb.h"

namespace deltaq {

// Both keep the reason, the place and the owner. Neither takes or gives OK.
v1::Error ToWire(const absl::Status& error);
absl::Status FromWire(const v1::Error& error);

}  // namespace deltaq
