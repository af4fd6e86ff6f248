#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/extract/run.h"
#include "client/files/input_file.h"

namespace deltaq::extract {

// Adds the selected records of a file, or of a command's output, to a run whose
// window is open, and commits it. `ledger_entry` is asked once all are read.
absl::Status CopyFile(Run& run, files::InputFile file,
                      const std::function<std::string()>& ledger_entry);

}  // namespace deltaq::extract
