#include "server/http/odata/edm.h"

#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "fmt/format.h"
#include "model/text/record_writer.h"
#include "model/text/strings.h"
#include "model/types/type_ranges.h"

namespace deltaq::server::odata {
namespace {

constexpr size_t kEscapeSize = 7;
constexpr int64_t kTicksPerMillisecond = kTicksPerSecond / 1000;

std::string EscapeOf(char c) {
  return fmt::format("_x{:04X}_", static_cast<int>(c));
}

// Returns the character of the escape that `text` starts with, if it does.
std::optional<char> EscapedAt(std::string_view text) {
  if (!text.starts_with("_x00") || text.size() < kEscapeSize ||
      text[kEscapeSize - 1] != '_') {
    return std::nullopt;
  }
  const auto code = text::ToInteger<uint8_t>(text.substr(4, 2), 16);
  return code && *code < 0x80 ? std::optional(static_cast<char>(*code))
                              : std::nullopt;
}

// Clients read milliseconds at most, so a type that promises more is text.
bool IsFinerThanMilliseconds(const FieldType& type) {
  return type.precision.value_or(0) > 3;
}

void AppendMoment(const FieldType& type, const Value& value, std::string& out) {
  const Int128 number = std::get<Int128>(value);
  const Int128 ticks =
      type.kind == Kind::kDate ? number * kTicksPerDay : number;
  const bool is_infinite = type.extended && (number == InfinityOf(type) ||
                                             number == -InfinityOf(type));
  if (is_infinite || IsFinerThanMilliseconds(type) ||
      ticks % kTicksPerMillisecond != 0) {
    return FormatValue(type, value, out);
  }
  fmt::format_to(std::back_inserter(out), "/Date({}{})/",
                 static_cast<int64_t>(ticks / kTicksPerMillisecond),
                 type.kind == Kind::kDate || type.local ? "" : "+0000");
}

// Turns 11:12:13.5 into PT11H12M13.5S.
void AppendTime(const FieldType& type, const Value& value, std::string& out) {
  std::string clock = FormatValue(type, value);
  clock[2] = 'H';
  clock[5] = 'M';
  out.append("PT").append(clock).append("S");
}

void AppendDouble(const FieldType& type, const Value& value, std::string& out) {
  const double number = std::get<double>(value);
  if (std::isfinite(number)) {
    FormatValue(type, value, out);
  } else {
    out += std::isnan(number) ? "NaN" : number > 0 ? "INF" : "-INF";
  }
}

}  // namespace

std::string Escaped(std::string_view name) {
  std::string identifier;
  for (size_t at = 0; at < name.size(); ++at) {
    const char c = name[at];
    const bool stays = absl::ascii_isalnum(c) || !absl::ascii_isascii(c) ||
                       (c == '_' && !name.substr(at).starts_with("_x00"));
    identifier += stays ? std::string(1, c) : EscapeOf(c);
  }
  return identifier;
}

std::string Unescaped(std::string_view identifier) {
  std::string name;
  while (!identifier.empty()) {
    const std::optional<char> escaped = EscapedAt(identifier);
    name += escaped.value_or(identifier.front());
    identifier.remove_prefix(escaped ? kEscapeSize : 1);
  }
  return name;
}

std::string PropertyName(std::string_view field) {
  // Members that start with two underscores belong to the protocol.
  const bool is_unfit = text::IsDigit(field.front()) ||
                        field.starts_with("__") ||
                        text::IsOneOf(field, {kChangeMode, kEntityCounter});
  return is_unfit ? EscapeOf(field.front()) + Escaped(field.substr(1))
                  : Escaped(field);
}

std::string_view EdmTypeOf(const FieldType& type) {
  switch (type.kind) {
    case Kind::kInt:
      return "Edm.Int64";
    case Kind::kDecimal:
      return "Edm.Decimal";
    case Kind::kFloat:
      return "Edm.Double";
    case Kind::kBool:
      return "Edm.Boolean";
    case Kind::kDate:
      return "Edm.DateTime";
    case Kind::kTime:
      return "Edm.Time";
    case Kind::kTimestamp:
      return IsFinerThanMilliseconds(type) ? "Edm.String"
             : type.local                  ? "Edm.DateTime"
                                           : "Edm.DateTimeOffset";
    case Kind::kBytes:
      return "Edm.Binary";
    default:
      return "Edm.String";
  }
}

void AppendValue(const FieldType& type, const Value& value, std::string& out) {
  if (IsNull(value)) {
    out += "null";
    return;
  }
  if (type.kind == Kind::kText) {
    return text::AppendJsonString(std::get<std::string_view>(value), out);
  }
  if (type.kind == Kind::kBool) {
    return FormatValue(type, value, out);
  }
  out += '"';
  if (type.kind == Kind::kDate || type.kind == Kind::kTimestamp) {
    AppendMoment(type, value, out);
  } else if (type.kind == Kind::kTime) {
    AppendTime(type, value, out);
  } else if (type.kind == Kind::kFloat) {
    AppendDouble(type, value, out);
  } else if (type.kind == Kind::kBytes) {
    const auto bytes = std::get<std::string_view>(value);
    out += absl::Base64Escape({bytes.data(), bytes.size()});
  } else {
    FormatValue(type, value, out);
  }
  out += '"';
}

void AppendImage(RecordMode mode, std::string& out) {
  using enum RecordMode;
  const bool removes = mode == kDelete || mode == kReverse;
  const char change = mode == kNew ? 'C' : removes ? 'D' : 'U';
  const int count = removes || mode == kBefore ? -1 : mode == kAdditive ? 0 : 1;
  fmt::format_to(std::back_inserter(out), R"("{}":"{}","{}":"{}")", kChangeMode,
                 change, kEntityCounter, count);
}

}  // namespace deltaq::server::odata
