#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace deltaq::files {

// Where in a file an error lies. Its message says so too.
struct FilePlace {
  // As InputFile::name has it.
  std::string file;
  uint64_t line = 0;
  // Empty if the fault is not one field's.
  std::string field;
};

absl::Status WithFilePlace(absl::Status error, const FilePlace& place);
std::optional<FilePlace> FilePlaceOf(const absl::Status& error);

}  // namespace deltaq::files
