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
std::string TypeUsage(Kind kind, const std::vector<uint32_t>& arguments) {
  const auto has_length = [&](size_t count, uint32_t most) {
    return arguments.size() == count && arguments[0] >= 1 &&
           arguments[0] <= most;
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
    default:
      return arguments.empty() ? "" : FieldType{kind}.ToString();
  }
}

}  // namespace

absl::StatusOr<FieldType> FieldType::Parse(std::string_view text) {
  const size_t bracket = std::min(text.find('('), text.size());
  const std::string name =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace({text.data(), bracket}));
  const auto* found = std::ranges::find(kKindNames, name);
  auto arguments = ParseTypeArguments(text.substr(bracket));
  if (found == kKindNames.end() || !arguments) {
    return Error(Reason::kInvalidDefinition,
                 fmt::format("{} is not a type; use text, text(n), numc(n), "
                             "int, decimal(p,s), float, bool, date, time, "
                             "timestamp or bytes",
                             Quoted(text)));
  }
  const auto named = static_cast<Kind>(found - kKindNames.begin());
  if (const std::string usage = TypeUsage(named, *arguments); !usage.empty()) {
    return Error(Reason::kInvalidDefinition,
                 fmt::format("{} is not a type; use {}", Quoted(text), usage));
  }
  arguments->resize(2);
  return FieldType{named, (*arguments)[0],
                   static_cast<uint8_t>((*arguments)[1])};
}

std::string FieldType::ToString() const {
  const std::string_view name = kKindNames.at(static_cast<size_t>(kind));
  if (kind == Kind::kDecimal) {
    return fmt::format("{}({},{})", name, length, scale);
  }
  return length == 0 ? std::string(name) : fmt::format("{}({})", name, length);
}

}  // namespace deltaq
