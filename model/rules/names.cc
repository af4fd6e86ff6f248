#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

// PostgreSQL silently cuts longer names of tables and columns.
constexpr size_t kMaxNameBytes = 63;

bool IsPlainName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameBytes && name[0] != '-' &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '_' || c == '-';
         });
}

}  // namespace

absl::Status CheckName(std::string_view what, std::string_view name) {
  if (IsPlainName(name)) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidArgument,
               fmt::format("{} is not a valid {} name; use 1 to {} letters, "
                           "digits, _ and -, with no - in front",
                           Quoted(name), what, kMaxNameBytes));
}

absl::Status CheckSourceName(std::string_view name) {
  const size_t slash = name.find('/', 1);
  if (name.starts_with('/') && slash != std::string_view::npos &&
      name.size() <= kMaxNameBytes && IsPlainName(name.substr(1, slash - 1)) &&
      IsPlainName(name.substr(slash + 1))) {
    return absl::OkStatus();
  }
  return CheckName("DataSource", name);
}

std::string FileNameOf(std::string_view source) {
  std::string name(source);
  std::ranges::replace(name, '/', '#');
  return name;
}

absl::Status CheckFieldName(std::string_view name) {
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || !absl::ascii_isascii(c) ||
           std::string_view("_/$- ").find(c) != std::string_view::npos;
  };
  if (name.empty() || name.size() > kMaxNameBytes || name.front() == '-' ||
      name.front() == ' ' || name.back() == ' ' ||
      !std::ranges::all_of(name, is_allowed) ||
      !WhyNotHeld({}, false, name).empty()) {
    return Error(Reason::kInvalidDefinition,
                 fmt::format("{} is not a valid field name; use 1 to {} "
                             "letters, digits, _ / $ - and inner spaces, and "
                             "put any other column title in aliases",
                             Quoted(name), kMaxNameBytes));
  }
  for (const std::string_view column : kModeColumns) {
    if (absl::EqualsIgnoreCase({name.data(), name.size()},
                               {column.data(), column.size()})) {
      return Error(Reason::kInvalidDefinition,
                   fmt::format("{} is the record mode's column and cannot be a "
                               "field; leave it out",
                               name));
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq
