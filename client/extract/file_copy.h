#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/extract/run.h"
#include "files/input_file.h"

namespace deltaq::extract {

// Begins the run, adds the selected records of a file or of a command's output,
// and commits. `ledger_entry` is called after the last record has been read.
// REQUIRES: Run::OpenWindow has been called.
absl::Status CopyFile(Run& run, files::InputFile file,
                      const std::function<std::string()>& ledger_entry);

}  // namespace deltaq::extract
