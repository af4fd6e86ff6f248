#include "client/cli/table.h"

#include <algorithm>
#include <utility>

#include "base/try.h"
#include "client/cli/terminal.h"

namespace deltaq::cli {

Table::Table(std::vector<std::string> titles) : widths_(titles.size()) {
  for (std::string& title : titles) {
    right_.push_back(title.starts_with('>'));
    title.erase(0, right_.back() ? 1 : 0);
  }
  Add(std::move(titles));
}

void Table::Add(std::vector<std::string> cells) {
  for (size_t i = 0; i < widths_.size(); ++i) {
    cells.at(i) = Printable(cells.at(i));
    widths_[i] = std::max(widths_[i], Width(cells[i]));
  }
  rows_.push_back(std::move(cells));
}

std::string Table::ToString() const {
  std::string text;
  for (const auto& row : rows_) {
    text += Line(row);
  }
  return text;
}

absl::Status Table::PrintRows() {
  // One wide cell makes every line as long.
  constexpr size_t kBytesOfWrite = 1 << 16;
  std::string text;
  for (const auto& row : std::exchange(rows_, {})) {
    text += Line(row);
    if (text.size() > kBytesOfWrite) {
      DQ_TRY(Print(std::exchange(text, "")));
    }
  }
  return Print(text);
}

std::string Table::Line(const std::vector<std::string>& row) const {
  std::string line;
  for (size_t i = 0; i < widths_.size(); ++i) {
    const std::string padding(widths_[i] - Width(row[i]), ' ');
    line += right_[i] ? padding + row[i] : row[i] + padding;
    line += "  ";
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line + "\n";
}

}  // namespace deltaq::cli
