#pragma once

#include <cstdint>
#include <string>

#include "deltaq/schema.h"
#include "deltaq/v1/definitions.pb.h"

namespace deltaq::server::odata {

inline constexpr uint64_t kMaxPageSize = 50'000;

// Returns the EDMX document of a DataSource's service.
std::string MetadataOf(const v1::DataSource& source, const Schema& schema);

}  // namespace deltaq::server::odata
