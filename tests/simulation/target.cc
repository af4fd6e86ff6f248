#include "tests/simulation/target.h"

#include "absl/strings/str_split.h"

namespace deltaq::simulation {

Target::Target(const v1::SourceView& view, const Filter& filter,
               const Table& table)
    : form_(view.images()) {
  for (const v1::Field& field : view.fields()) {
    fields_ += field.name();
  }
  for (const auto& [number, row] : table) {
    if (filter.passes(row)) {
      Add(row);
    }
  }
}

std::string Target::Characteristics(const Row& row) const {
  return std::to_string(row.key) + "|" + (Has('C') ? row.characteristic : "") +
         "|" + (Has('E') ? row.extra : "");
}

void Target::Add(const Row& row) {
  content_[Characteristics(row)] += Has('Q') ? row.figure : 0;
  if (content_[Characteristics(row)] == 0 && form_ == v1::IMAGE_FORM_ADDITIVE) {
    content_.erase(Characteristics(row));
  }
}

std::string Target::Apply(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    const std::vector<std::string> cells = absl::StrSplit(line, ',');
    const auto value = [&](char field) {
      const size_t index = fields_.find(field);
      return index == std::string::npos ? "" : cells[index + 1];
    };
    const Row row{std::stoll(value('K')), value('C'),
                  value('Q').empty() ? 0 : std::stoll(value('Q')), value('E')};
    if (!Apply(cells[0].empty() ? ' ' : cells[0][0], row)) {
      return line + " does not fit";
    }
  }
  return unpaired_.empty() ? "" : "a before image is unpaired";
}

bool Target::Apply(char mode, const Row& row) {
  if (form_ == v1::IMAGE_FORM_ADDITIVE) {
    Add(row);
    return mode == 'A';
  }
  std::optional<std::pair<std::string, int64_t>> held;
  const std::string key = std::to_string(row.key) + "|";
  if (const auto found = content_.lower_bound(key);
      found != content_.end() && found->first.starts_with(key)) {
    held = *found;
    content_.erase(found);
  }
  if (mode == ' ' || mode == 'N') {
    Add(row);
  }
  if (form_ == v1::IMAGE_FORM_AFTER) {
    return mode == ' ' || mode == 'D';
  }
  const bool paired = unpaired_.erase(row.key) != 0;
  if (mode == 'X') {
    unpaired_.insert(row.key);
  }
  if (mode == 'X' || mode == 'R') {
    return held == std::pair(Characteristics(row), -row.figure);
  }
  return !held && (mode == ' ' || (mode == 'N' && !paired));
}

}  // namespace deltaq::simulation
