#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace deltaq::cli {

// Aligned columns, for people. Cells are made Printable.
class Table {
 public:
  // A title that starts with '>' aligns its column on the right.
  explicit Table(std::vector<std::string> titles);

  // Adds a row. REQUIRES: it has one cell for each title.
  void Add(std::vector<std::string> cells);

  bool empty() const { return rows_.size() == 1; }
  std::string ToString() const;
  // Prints the lines and drops them. Later ones keep the columns, or widen
  // them.
  absl::Status PrintRows();

 private:
  std::string Line(const std::vector<std::string>& row) const;

  std::vector<bool> right_;
  std::vector<size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace deltaq::cli
