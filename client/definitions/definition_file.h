#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "deltaq/data_source.h"

namespace deltaq::definitions {

// Reads a DataSource from TOML; "-" is standard input. It checks keys and
// values, and leaves the delta rules to the server.
absl::StatusOr<DataSource> ReadDefinition(const std::string& path);

// TOML that ReadDefinition reads back unchanged. Defaults are left out.
std::string FormatDefinition(const DataSource& source);

}  // namespace deltaq::definitions
