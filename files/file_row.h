#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "deltaq/batch.h"

namespace deltaq::files {

// One row of a text file, as far as it could be read.
struct FileRow {
  uint64_t line = 0;
  // Absent if it cannot be told.
  std::optional<RecordMode> mode;
  // One for each field. It is null where the cell could not be read.
  std::span<const Value> values;
  // The text of those cells by field. The record mode's follows the last field.
  std::map<size_t, std::string> unread_cells;
  // Is set if the cells do not match the fields, as in a row of the wrong
  // width. It then holds the whole row, and `values` are only a guess.
  std::optional<std::string> misshapen;
  // Each reads "orders.csv, line 7, field NETWR: <problem>".
  std::vector<std::string> problems;
};

}  // namespace deltaq::files
