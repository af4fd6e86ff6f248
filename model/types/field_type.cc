#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "deltaq/errors.h"
#include "deltaq/value.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

// In the order of FieldType::Kind.
constexpr std::array<std::string_view, 10> kKindNames = {
    "text", "numc", "int",  "decimal",   "float",
    "bool", "date", "time", "timestamp", "bytes"};

// The name of a timestamp without a zone.
constexpr std::string_view kLocalName = "datetime";
constexpr std::string_view kExtendedSuffix = " extended";

constexpr uint32_t kMaxNumcDigits = 255;
constexpr uint32_t kMaxTextLength = 10'000'000;

// Reads "(15,2)". No text is no arguments.
std::optional<std::vector<uint32_t>> ParseTypeArguments(std::string_view text) {
  std::vector<uint32_t> arguments;
  if (text.empty()) {
    return arguments;
  }
  if (!text.ends_with(')')) {
    return std::nullopt;
  }
  const absl::string_view list(text.data() + 1, text.size() - 2);
  for (absl::string_view part : absl::StrSplit(list, ',')) {
    part = absl::StripAsciiWhitespace(part);
    const auto [end, error] =
        std::from_chars(part.begin(), part.end(), arguments.emplace_back());
    if (error != std::errc() || end != part.end()) {
      return std::nullopt;
    }
  }
  return arguments;
}

// How the kind is written, or nothing if these arguments suit it.
std::string TypeUsage(Kind kind, bool local,
                      const std::vector<uint32_t>& arguments) {
  const auto has_length = [&](size_t count, uint32_t most) {
    return arguments.size() == count && arguments[0] >= 1 &&
           arguments[0] <= most;
  };
  const auto has_precision = [&](uint32_t most) {
    return arguments.size() == 1 && arguments[0] <= most;
  };
  switch (kind) {
    case Kind::kText:
      return arguments.empty() || has_length(1, kMaxTextLength)
                 ? ""
                 : fmt::format("text, or text(n) with n from 1 to {}",
                               kMaxTextLength);
    case Kind::kNumc:
      return has_length(1, kMaxNumcDigits)
                 ? ""
                 : fmt::format("numc(n) with n from 1 to {}", kMaxNumcDigits);
    case Kind::kDecimal:
      return has_length(2, kMaxDecimalDigits) && arguments[1] <= arguments[0]
                 ? ""
                 : "decimal(p,s) with p from 1 to 38 and s from 0 to p";
    case Kind::kTime:
      return arguments.empty() || has_precision(6)
                 ? ""
                 : "time, or time(p) with p from 0 to 6";
    case Kind::kTimestamp:
      if (local) {
        return has_precision(7) ? "" : "datetime(p) with p from 0 to 7";
      }
      return arguments.empty() || has_precision(7)
                 ? ""
                 : "timestamp, or timestamp(p) with p from 0 to 7";
    default:
      return arguments.empty() ? "" : FieldType{kind}.ToString();
  }
}

}  // namespace

absl::StatusOr<FieldType> FieldType::Parse(std::string_view text) {
  const auto not_a_type = [text](std::string_view usage) {
    return Error(Reason::kInvalidDefinition,
                 fmt::format("{} is not a type; use {}", Quoted(text), usage));
  };
  FieldType type;
  type.extended = text.ends_with(kExtendedSuffix);
  text.remove_suffix(type.extended ? kExtendedSuffix.size() : 0);
  const size_t bracket = std::min(text.find('('), text.size());
  const std::string name =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace({text.data(), bracket}));
  type.local = name == kLocalName;
  const auto* found =
      std::ranges::find(kKindNames, type.local ? "timestamp" : name);
  auto arguments = ParseTypeArguments(text.substr(bracket));
  if (found == kKindNames.end() || !arguments) {
    return not_a_type(
        "text, text(n), numc(n), int, decimal(p,s), float, bool, date, time, "
        "time(p), timestamp, timestamp(p), datetime(p) or bytes");
  }
  type.kind = static_cast<Kind>(found - kKindNames.begin());
  if (const std::string usage = TypeUsage(type.kind, type.local, *arguments);
      !usage.empty()) {
    return not_a_type(usage);
  }
  if (type.extended && type.kind != Kind::kDate &&
      type.kind != Kind::kTimestamp && type.kind != Kind::kFloat) {
    return not_a_type("extended only with date, timestamp, datetime and float");
  }
  if (type.kind == Kind::kTime || type.kind == Kind::kTimestamp) {
    if (!arguments->empty()) {
      type.precision = arguments->front();
    }
    return type;
  }
  arguments->resize(2);
  type.length = (*arguments)[0];
  type.scale = static_cast<uint8_t>((*arguments)[1]);
  return type;
}

std::string FieldType::ToString() const {
  std::string text(local ? kLocalName
                         : kKindNames.at(static_cast<size_t>(kind)));
  if (kind == Kind::kDecimal) {
    text += fmt::format("({},{})", length, scale);
  } else if (precision) {
    text += fmt::format("({})", *precision);
  } else if (length != 0) {
    text += fmt::format("({})", length);
  }
  return text.append(extended ? kExtendedSuffix : "");
}

}  // namespace deltaq
