#pragma once

#include <array>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "deltaq/data_source.h"

namespace deltaq {

// For source systems, subscriptions and jobs: up to 63 letters, digits, _ and
// -. `what` names the kind in the error.
absl::Status CheckName(std::string_view what, std::string_view name);

// The same for a DataSource, which may have a namespace, as /BIC/SALES does.
absl::Status CheckSourceName(std::string_view name);

// A DataSource's name as one part of a path: /BIC/SALES is #BIC#SALES.
std::string FileNameOf(std::string_view source);

// Up to 63 bytes of letters of any script, digits, _ / $ - and inner spaces,
// and none of kModeColumns.
absl::Status CheckFieldName(std::string_view name);

// The titles under which a file gives the record mode.
inline constexpr std::array<std::string_view, 4> kModeColumns = {
    "RECORDMODE", "ROCANCEL", "0RECORDMODE", "0STORNO"};

// Refuses a definition that contradicts itself, and fills in what its process
// implies.
absl::StatusOr<DataSource> CheckDefinition(DataSource source);

}  // namespace deltaq
