#include "client/sql/declared_type.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"

namespace deltaq::sql {
namespace {

using Kind = FieldType::Kind;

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

}  // namespace deltaq::sql
