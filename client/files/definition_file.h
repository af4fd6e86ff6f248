#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/files/file_format.h"
#include "client/files/toml_table.h"
#include "deltaq/data_source.h"

namespace deltaq::files {

// Reads a DataSource from TOML; "-" is standard input. It checks keys and
// values, and leaves the delta rules to the server.
absl::StatusOr<DataSource> ReadDefinition(const std::string& path);

// TOML that ReadDefinition reads back unchanged. Defaults are left out.
std::string FormatDefinition(const DataSource& source);

// The checked [file] table of a definition or a job. Empty if it has none.
absl::StatusOr<FileSettings> ReadFileSettings(const TomlTable& document);

}  // namespace deltaq::files
