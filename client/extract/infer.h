#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/file_format.h"
#include "deltaq/data_source.h"

namespace deltaq::extract {

// What the user has decided about the DataSource.
struct Proposal {
  std::string name;
  std::vector<std::string> key;
  // Empty: one that takes the record modes found.
  std::string process;
};

// Both propose a definition that takes all of the data.
absl::StatusOr<DataSource> InferFromFile(const Proposal& proposal,
                                         const std::string& path,
                                         const files::FileSettings& settings);
// From whichever of `table` and `query` is not empty.
absl::StatusOr<DataSource> InferFromDatabase(const Proposal& proposal,
                                             std::string_view url,
                                             std::string_view table,
                                             std::string_view query);

}  // namespace deltaq::extract
