#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "client/definitions/proposal.h"
#include "files/input_file.h"

namespace deltaq::definitions {

// Reads a file of `rows` rows as a push under `source` would, and returns the
// error that the reader or the server's check of records would give. It passes
// on the reader's warnings, and warns if the key is not unique.
absl::Status TrialRead(const Proposal& proposal, const DataSource& source,
                       files::InputFile file, const files::FileFormat& format,
                       uint64_t rows);

}  // namespace deltaq::definitions
