#include "model/text/column_map.h"

#include "absl/strings/ascii.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/text/strings.h"

namespace deltaq::text {

bool IsModeTitle(std::string_view title) {
  return std::ranges::any_of(kModeColumns, [&](std::string_view name) {
    return IsOneOf(Trim(title), {name});
  });
}

absl::StatusOr<RecordMode> ReadMode(std::string_view text) {
  text = Trim(text);
  if (text.empty()) {
    return RecordMode::kAfter;
  }
  const char letter = absl::ascii_toupper(text[0]);
  if (const auto mode = ParseMode({&letter, 1}); mode && text.size() == 1) {
    return *mode;
  }
  return Error(
      Reason::kInvalidRecord,
      fmt::format("{} is not a record mode: blank, N, X, R, A, D, U, V "
                  "or W",
                  Excerpt(text)));
}

ColumnMap::ColumnMap(const Schema& schema) {
  for (const Field& field : schema.fields()) {
    fields_.emplace(Fold(field.name), names_.size());
    names_.push_back({Fold(field.name)});
  }
  for (size_t field = 0; field < schema.size(); ++field) {
    for (const std::string& alias : schema[field].aliases) {
      fields_.emplace(names_[field].emplace_back(Fold(alias)), field);
    }
  }
}

size_t ColumnMap::Find(std::string_view title) const {
  if (const auto found = fields_.find(Fold(title)); found != fields_.end()) {
    return found->second;
  }
  return IsModeTitle(title) ? mode() : unknown();
}

}  // namespace deltaq::text
