#pragma once

#include <string>
#include <vector>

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

 private:
  std::vector<bool> right_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace deltaq::cli
