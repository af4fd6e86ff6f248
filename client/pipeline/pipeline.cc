#include "client/pipeline/pipeline.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/str_replace.h"

namespace deltaq::pipeline {
namespace {

// Only * is special in `pattern`.
bool MatchesStars(std::string_view pattern, const std::string& text) {
  const std::string escaped = absl::StrReplaceAll(
      std::string(pattern), {{"\\", "\\\\"}, {"?", "\\?"}, {"[", "\\["}});
  return fnmatch(escaped.c_str(), text.c_str(), 0) == 0;
}

}  // namespace

std::string TableName::ToString() const {
  return schema.empty() ? table : schema + "." + table;
}

bool PatternNames(std::string_view pattern, const TableName& name) {
  if (pattern == "*") {
    return true;
  }
  if (pattern.find('.') == std::string_view::npos) {
    return name.in_default_schema() && MatchesStars(pattern, name.table);
  }
  return MatchesStars(pattern, name.ToString());
}

bool Pipeline::Includes(const TableName& table) const {
  const auto names_it = [&](const std::string& pattern) {
    return PatternNames(pattern, table);
  };
  // Those are the tables of loaders and of change pointers.
  return !table.table.starts_with("deltaq_") &&
         std::ranges::any_of(tables, names_it) &&
         std::ranges::none_of(exclude, names_it);
}

const TableSettings& Pipeline::SettingsOf(const TableName& table) const {
  static const TableSettings defaults;
  auto found = table_settings.find(table.ToString());
  if (found == table_settings.end() && table.in_default_schema()) {
    found = table_settings.find(table.table);
  }
  return found == table_settings.end() ? defaults : found->second;
}

bool IsPostgresUrl(std::string_view url) {
  return url.starts_with("postgresql://") || url.starts_with("postgres://");
}

}  // namespace deltaq::pipeline
