#pragma once

#include <vector>

#include "absl/status/status.h"
#include "client/pipeline/table.h"

namespace deltaq::pipeline {

// Gives a PostgreSQL target the source's enum types and the labels that it
// lacks, so that columns keep their types. Other targets need none.
absl::Status CreateEnums(const Pipeline& pipeline,
                         const std::vector<EnumMemo>& enums);

}  // namespace deltaq::pipeline
