#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"

namespace deltaq::text {

// Whether a column of this title holds the record mode.
bool IsModeTitle(std::string_view title);

// Reads a record mode's letter in either case, or a blank.
absl::StatusOr<RecordMode> ReadMode(std::string_view text);

// Matches the titles of a file's or a query's columns with a schema's fields,
// by name or alias and in any letter case.
class ColumnMap {
 public:
  explicit ColumnMap(const Schema& schema);

  // Returns the index of the title's field, mode() or unknown().
  size_t Find(std::string_view title) const;
  size_t mode() const { return names_.size(); }
  size_t unknown() const { return names_.size() + 1; }

  // For each field, its name and aliases, passed through Fold.
  const std::vector<std::vector<std::string>>& names() const { return names_; }

 private:
  std::vector<std::vector<std::string>> names_;
  std::map<std::string, size_t> fields_;
};

}  // namespace deltaq::text
