#include "tests/simulation/target.h"

#include <algorithm>

#include "absl/strings/str_split.h"

namespace deltaq::simulation {

Target::Target(const v1::SourceView& view, const Filter& filter,
               const Table& table) {
  Follow(view);
  for (const auto& [number, row] : table) {
    if (filter.passes(row)) {
      Cells& cells = rows_.emplace_back();
      for (const v1::Field& field : view.fields()) {
        cells[field.name()] = row.Text(field);
      }
    }
  }
}

void Target::Follow(const v1::SourceView& view) {
  const v1::ViewChange& change = view.change();
  const auto set_null = [this](const std::string& column) {
    for (Cells& row : rows_) {
      row.erase(column);
    }
  };
  for (const std::string& column : change.removed_fields()) {
    set_null(column);
    types_.erase(column);
  }
  Rename(change.renamed_fields());
  std::ranges::for_each(change.cleared_fields(), set_null);
  for (const v1::Field& field : view.fields()) {
    SetType(field);
  }
  if (change.replaces_rows()) {
    rows_.clear();
  }
  for (const auto& [column, type] : types_) {
    if (std::ranges::count(view.fields(), column, &v1::Field::name) == 0) {
      for (Cells& row : rows_) {
        row[column] = "-999";
      }
    }
  }
  view_ = view;
}

void Target::Rename(
    const google::protobuf::Map<std::string, std::string>& old_names) {
  const auto rename = [&](Cells& cells) {
    Cells renamed;
    for (const auto& [name, old_name] : old_names) {
      renamed[name] = cells[old_name];
      cells.erase(old_name);
    }
    renamed.merge(cells);
    cells = std::move(renamed);
  };
  rename(types_);
  std::ranges::for_each(rows_, rename);
}

void Target::SetType(const v1::Field& field) {
  const std::string old = std::exchange(types_[field.name()], field.type());
  if (old == field.type() || old.starts_with("text")) {
    return;
  }
  // A database has its own way to spell a decimal as text.
  const bool to_text = field.type().starts_with("text");
  const int places = to_text ? 0 : PlacesOf(field.type());
  for (Cells& row : rows_) {
    if (std::string& cell = row[field.name()]; !cell.empty()) {
      cell = cell.substr(0, cell.find('.')) +
             (places == 0 ? "" : "." + std::string(places, '0'));
    }
  }
}

std::pair<std::string, int64_t> Target::Split(const Cells& row) const {
  std::pair<std::string, int64_t> parts;
  for (const v1::Field& field : view_.fields()) {
    const auto found = row.find(field.name());
    const std::string cell = found == row.end() ? "" : found->second;
    if (!field.key_figure()) {
      parts.first += cell + "|";
    } else if (!cell.empty()) {
      parts.second = std::stoll(cell);
    }
  }
  return parts;
}

std::multimap<std::string, int64_t> Target::Content() const {
  std::multimap<std::string, int64_t> content;
  std::map<std::string, int64_t> sums;
  for (const Cells& row : rows_) {
    const auto [characteristics, figure] = Split(row);
    content.emplace(characteristics, figure);
    sums[characteristics] += figure;
  }
  if (view_.images() != v1::IMAGE_FORM_ADDITIVE) {
    return content;
  }
  std::erase_if(sums, [](const auto& sum) { return sum.second == 0; });
  return {sums.begin(), sums.end()};
}

std::string Target::Apply(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    const std::vector<std::string> cells = absl::StrSplit(line, ',');
    Cells row;
    for (int i = 0; i < view_.fields_size(); ++i) {
      row[view_.fields(i).name()] = cells.at(i + 1);
    }
    if (!Apply(cells[0].empty() ? ' ' : cells[0][0], row)) {
      return line + " does not fit";
    }
  }
  return unpaired_.empty() ? "" : "a before image is unpaired";
}

bool Target::Apply(char mode, const Cells& row) {
  if (view_.images() == v1::IMAGE_FORM_ADDITIVE) {
    rows_.push_back(row);
    return mode == 'A';
  }
  const std::string& key_column =
      std::ranges::find(view_.fields(), true, &v1::Field::key)->name();
  const std::string& key = row.at(key_column);
  std::optional<std::pair<std::string, int64_t>> held;
  if (const auto found = std::ranges::find(
          rows_, key, [&](Cells& cells) { return cells[key_column]; });
      found != rows_.end()) {
    held = Split(*found);
    rows_.erase(found);
  }
  if (mode == ' ' || mode == 'N') {
    rows_.push_back(row);
  }
  if (view_.images() == v1::IMAGE_FORM_AFTER) {
    return mode == ' ' || mode == 'D';
  }
  const bool paired = unpaired_.erase(key) != 0;
  if (mode == 'X') {
    unpaired_.insert(key);
  }
  if (mode == 'X' || mode == 'R') {
    const auto [characteristics, figure] = Split(row);
    return held == std::pair(characteristics, -figure);
  }
  return !held && (mode == ' ' || (mode == 'N' && !paired));
}

}  // namespace deltaq::simulation
