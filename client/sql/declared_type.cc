#include "client/sql/declared_type.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

// By the first word of the type's name.
constexpr std::array<std::pair<Kind, std::string_view>, 9> kTypeNames = {{
    {Kind::kText,
     " text varchar char character bpchar nchar nvarchar varchar2 nvarchar2 "
     "clob nclob tinytext mediumtext longtext name uuid json jsonb enum "},
    {Kind::kInt,
     " int integer bigint smallint tinyint mediumint int2 int4 int8 serial "
     "bigserial year "},
    {Kind::kDecimal, " decimal numeric number "},
    {Kind::kFloat, " float double real float4 float8 "},
    {Kind::kBool, " bool boolean "},
    {Kind::kDate, " date "},
    {Kind::kTime, " time "},
    {Kind::kTimestamp, " timestamp timestamptz datetime datetime2 "},
    {Kind::kBytes,
     " blob bytea binary varbinary tinyblob mediumblob longblob "},
}};

// The number after the first `mark`, or 0.
uint32_t NumberAfter(std::string_view type, char mark) {
  uint32_t number = 0;
  const size_t digits = type.find_first_not_of(' ', type.find(mark) + 1);
  if (digits != std::string_view::npos) {
    std::from_chars(type.data() + digits, type.data() + type.size(), number);
  }
  return number;
}

std::optional<FieldType> FieldTypeOf(std::string_view type) {
  const std::string word =
      " " + std::string(type.substr(0, type.find_first_of(" ("))) + " ";
  const auto* named = std::ranges::find_if(kTypeNames, [&](const auto& names) {
    return names.second.find(word) != std::string_view::npos;
  });
  if (named == kTypeNames.end() || type.ends_with("[]")) {
    return std::nullopt;
  }
  const Kind kind = named->first;
  if (kind == Kind::kTime && type.ends_with("with time zone")) {
    return std::nullopt;
  }
  const uint32_t length = NumberAfter(type, '(');
  if (kind != Kind::kDecimal) {
    return FieldType{.kind = kind, .length = kind == Kind::kText ? length : 0};
  }
  const uint32_t scale = NumberAfter(type, ',');
  const bool negative_scale = type.find('-') != std::string_view::npos;
  if (length == 0 || length > 38 || scale > length || negative_scale) {
    return std::nullopt;
  }
  return FieldType{kind, length, static_cast<uint8_t>(scale)};
}

}  // namespace

ResultColumn DeclaredColumn(std::string name, std::string_view declared_type) {
  ResultColumn column{std::move(name), std::string(declared_type)};
  absl::AsciiStrToLower(&column.declared_type);
  column.type = FieldTypeOf(column.declared_type);
  return column;
}

TypeParts::TypeParts(std::string_view type) : head(type) {
  const size_t open = type.find('(');
  const size_t close = type.find(')', open);
  if (close == std::string_view::npos) {
    return;
  }
  for (const absl::string_view part : absl::StrSplit(
           absl::string_view(type.data() + open + 1, close - open - 1), ',')) {
    const auto [end, error] =
        std::from_chars(part.begin(), part.end(), numbers.emplace_back());
    if (error != std::errc() || end != part.end()) {
      numbers.clear();
      return;
    }
  }
  head = type.substr(0, open);
  tail = type.substr(close + 1);
}

std::string TypeParts::Brackets() const {
  return numbers.empty() ? "" : fmt::format("({})", fmt::join(numbers, ","));
}

std::optional<Bounds> IntegerBounds(const TypeParts& type) {
  constexpr std::array<std::pair<std::string_view, int>, 6> kBits = {
      {{"tinyint", 8},
       {"smallint", 16},
       {"mediumint", 24},
       {"int", 32},
       {"integer", 32},
       {"bigint", 64}}};
  const std::string name = type.name();
  for (const auto& [word, bits] : kBits) {
    const Int128 count = Int128{1} << bits;
    if (name == word) {
      return Bounds{-count / 2, count / 2 - 1};
    }
    if (name == fmt::format("{} unsigned", word)) {
      return Bounds{0, count - 1};
    }
  }
  if (const int bits = type.NumberOr(0, 1);
      name == "bit" && bits >= 1 && bits <= 64) {
    return Bounds{0, (Int128{1} << bits) - 1};
  }
  return name == "year" ? std::optional(Bounds{1901, 2155}) : std::nullopt;
}

std::vector<std::string> LabelsOf(std::string_view type) {
  const auto is_unsafe = [](unsigned char c) {
    return c < ' ' || c == '\\' || c == '?' || c == '{' || c >= 0xF0;
  };
  if ((!type.starts_with("enum(") && !type.starts_with("set(")) ||
      std::ranges::any_of(type, is_unsafe)) {
    return {};
  }
  std::vector<std::string> labels;
  std::string_view rest = type.substr(type.find('(') + 1);
  while (rest.starts_with('\'')) {
    size_t end = rest.find('\'', 1);
    while (end != std::string_view::npos &&
           rest.substr(end).starts_with("''")) {
      end = rest.find('\'', end + 2);
    }
    if (end == std::string_view::npos || rest[end - 1] == ' ') {
      break;
    }
    labels.push_back(absl::StrReplaceAll(std::string(rest.substr(1, end - 1)),
                                         {{"''", "'"}}));
    rest.remove_prefix(end + 1);
    if (rest == ")") {
      return labels;
    }
    rest = rest.starts_with(',') ? rest.substr(1) : "";
  }
  return {};
}

}  // namespace deltaq::sql
