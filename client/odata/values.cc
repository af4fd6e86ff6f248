#include "client/odata/values.h"

#include "absl/strings/escaping.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/number_spelling.h"
#include "model/text/strings.h"
#include "model/types/type_ranges.h"

namespace deltaq::odata {
namespace {

constexpr int64_t kTicksPerMillisecond = kTicksPerSecond / 1000;

absl::Status NotA(std::string_view what, std::string_view spelled) {
  return Error(Reason::kInvalidRecord,
               fmt::format("{} is not {}", Quoted(spelled), what));
}

absl::StatusOr<Value> Checked(const FieldType& type, const Value& value) {
  const std::string why = WhyNotHeld(type, /*key_figure=*/false, value);
  if (!why.empty()) {
    return Error(Reason::kInvalidRecord, why);
  }
  return value;
}

// Reads "/Date(1772363533123)/". An offset such as "+0060" counts minutes, and
// says that the milliseconds are those of a clock in that zone.
absl::StatusOr<Value> ReadDate(const FieldType& type,
                               std::string_view spelled) {
  std::string_view rest = spelled;
  const bool is_framed =
      text::Consume(rest, "/Date(") && text::ConsumeLast(rest, ")/");
  const bool is_early = text::Consume(rest, "-");
  const auto milliseconds = text::ToInteger<int64_t>(text::ConsumeDigits(rest));
  const bool is_west = text::Consume(rest, "-");
  const auto minutes = is_west || text::Consume(rest, "+")
                           ? text::ToInteger<int16_t>(text::ConsumeDigits(rest))
                           : std::optional<int16_t>(0);
  if (!is_framed || !milliseconds || !minutes || !rest.empty()) {
    return NotA("a time such as /Date(1772323200000)/", spelled);
  }
  Int128 ticks =
      Int128{is_early ? -*milliseconds : *milliseconds} * kTicksPerMillisecond;
  if (type.kind == Kind::kDate) {
    if (ticks % kTicksPerDay != 0) {
      return NotA("a date, because it has a time of day", spelled);
    }
    ticks /= kTicksPerDay;
  } else if (!type.local) {
    ticks -= Int128{is_west ? -*minutes : *minutes} * 60 * kTicksPerSecond;
  }
  FieldType finite = type;
  finite.extended = false;
  return Checked(finite, ticks);
}

// Reads "PT11H12M13.5S", in which any of the three parts may be missing.
absl::StatusOr<Value> ReadTimeOfDay(const FieldType& type,
                                    std::string_view spelled,
                                    std::string& buffer) {
  std::string_view rest = spelled.substr(2);
  const auto take = [&](char unit) -> std::string_view {
    const size_t end = rest.find(unit);
    if (end == std::string_view::npos) {
      return "0";
    }
    const std::string_view part = rest.substr(0, end);
    rest.remove_prefix(end + 1);
    return part.empty() ? "?" : part;
  };
  const std::string_view hours = take('H');
  const std::string_view minutes = take('M');
  const std::string_view seconds = take('S');
  const size_t point = std::min(seconds.find('.'), seconds.size());
  if (!rest.empty() || spelled == "PT" || !AllDigits(hours) ||
      !AllDigits(minutes)) {
    return NotA("a time such as PT11H12M13S", spelled);
  }
  std::string_view fraction = seconds.substr(point);
  // A field of whole seconds takes "13.000" too.
  if (fraction.find_first_not_of('0', 1) == std::string_view::npos) {
    fraction = "";
  }
  return ParseValue(type,
                    fmt::format("{:0>2}:{:0>2}:{:0>2}{}", hours, minutes,
                                seconds.substr(0, point), fraction),
                    buffer);
}

// Besides plain numbers, it reads "1.5E+3" and ABAP's "5.00-".
absl::StatusOr<Value> ReadExactNumber(const FieldType& type,
                                      std::string_view spelled,
                                      std::string& buffer) {
  absl::StatusOr<Value> value = ParseValue(type, spelled, buffer);
  if (value.ok() ||
      spelled.find_first_not_of("0123456789.eE+-") != std::string_view::npos) {
    return value;
  }
  const auto number = text::SplitNumber(spelled, '.');
  if (!number) {
    return value;
  }
  std::string plain;
  text::AppendPlain(*number, plain);
  return ParseValue(type, plain, buffer);
}

absl::StatusOr<Value> ReadBase64(std::string_view spelled,
                                 std::string& buffer) {
  if (!absl::Base64Unescape({spelled.data(), spelled.size()}, &buffer)) {
    return NotA("Base64", spelled);
  }
  return Value(std::string_view(buffer));
}

}  // namespace

absl::StatusOr<Value> ReadValue(const FieldType& type,
                                const text::TextCell& cell,
                                std::string& buffer) {
  using CellKind = text::TextCell::Kind;
  if (cell.kind == CellKind::kNull || cell.kind == CellKind::kAbsent) {
    return Value();
  }
  if (cell.kind == CellKind::kNested) {
    return Error(Reason::kInvalidRecord, "no field holds an object or a list");
  }
  const std::string_view spelled = cell.text;
  switch (type.kind) {
    case Kind::kInt:
    case Kind::kDecimal:
      return ReadExactNumber(type, spelled, buffer);
    case Kind::kDate:
    case Kind::kTimestamp:
      return spelled.starts_with('/') ? ReadDate(type, spelled)
                                      : ParseValue(type, spelled, buffer);
    case Kind::kTime:
      return spelled.starts_with("PT") ? ReadTimeOfDay(type, spelled, buffer)
                                       : ParseValue(type, spelled, buffer);
    case Kind::kBytes:
      return ReadBase64(spelled, buffer);
    default:
      return ParseValue(type, spelled, buffer);
  }
}

}  // namespace deltaq::odata
