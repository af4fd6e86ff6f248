#include "model/text/spelling.h"

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/number_spelling.h"
#include "model/text/strings.h"
#include "model/types/from_cell.h"
#include "model/types/type_ranges.h"

namespace deltaq::text {
namespace {

using TypeKind = FieldType::Kind;

absl::Status Unfit(std::string_view text, std::string_view problem) {
  return Error(Reason::kInvalidRecord,
               fmt::format("{} {}", Excerpt(text), problem));
}

// Most numbers are [-]digits[.digits] with one meaning, and need no rewriting.
bool IsPlainNumber(std::string_view text, size_t places,
                   std::optional<char> decimal_separator) {
  Consume(text, "-");
  if (ConsumeDigits(text).empty()) {
    return false;
  }
  return text.empty() ||
         (Consume(text, ".") && text.size() <= places && AllDigits(text) &&
          (decimal_separator ? *decimal_separator == '.' : text.size() != 3));
}

absl::StatusOr<Value> ReadTruth(std::string_view text) {
  // SAP writes X for true.
  if (IsOneOf(text, {"true", "1", "x", "t", "yes", "y", "wahr"})) {
    return Value(Int128{1});
  }
  if (IsOneOf(text, {"false", "0", "f", "no", "n", "falsch"})) {
    return Value(Int128{0});
  }
  return Unfit(text, "is not true or false");
}

// Spreadsheets keep leading zeros as '0042 or ="0042".
std::string_view WithoutTextMark(std::string_view digits) {
  if (Consume(digits, "=\"")) {
    ConsumeLast(digits, "\"");
  } else {
    Consume(digits, "'");
  }
  return digits;
}

// Returns the value for a time of day or an instant that was read from `text`.
absl::StatusOr<Value> FitTime(const FieldType& type, const Cell& time,
                              std::string_view text) {
  std::string unused;
  const std::optional<Value> value = FromCell(type, time, unused);
  if (!value || !WhyNotHeld(type, /*key_figure=*/false, *value).empty()) {
    return Unfit(text, fmt::format("has too many decimal places for {}",
                                   type.ToString()));
  }
  return *value;
}

// Reads an infinity, NaN, or a year outside 1 to 9999. These have only their
// canonical spelling. A timestamp without an offset is in `zone`.
std::optional<Value> ReadExtended(const FieldType& type, std::string_view text,
                                  absl::TimeZone zone) {
  std::string unused;
  const absl::StatusOr<Value> value = ParseValue(type, text, unused);
  if (!value.ok() || !IsExtendedValue(type, *value)) {
    return std::nullopt;
  }
  FieldType zoneless = type;
  zoneless.local = true;
  if (type.kind != TypeKind::kTimestamp || type.local ||
      !ParseValue(zoneless, text, unused).ok()) {
    return *value;
  }
  const absl::Time shown = std::get<absl::Time>(ToCell(type, *value));
  const absl::CivilSecond civil =
      absl::ToCivilSecond(shown, absl::UTCTimeZone());
  if (shown == absl::InfiniteFuture() || shown == absl::InfinitePast()) {
    return *value;
  }
  return FromCell(
      type, shown + (zone.At(civil).pre - absl::UTCTimeZone().At(civil).pre),
      unused);
}

}  // namespace

bool IsNumeric(const FieldType& type) {
  return type.kind == TypeKind::kInt || type.kind == TypeKind::kDecimal ||
         type.kind == TypeKind::kFloat;
}

void Evidence::Note(const FieldType& type, std::string_view text) {
  if (IsNumeric(type) && text.find_first_of(".,") != std::string_view::npos) {
    const auto with_point = SplitNumber(Trim(text), '.');
    const auto with_comma = SplitNumber(Trim(text), ',');
    if (with_point && with_comma) {
      doubts_points_ |= with_point->fraction.empty() ||
                        (type.kind != TypeKind::kFloat && type.scale < 3);
    } else if (with_point || with_comma) {
      decimal_separators_.insert(with_point ? '.' : ',');
    }
  } else if ((type.kind == TypeKind::kDate ||
              type.kind == TypeKind::kTimestamp) &&
             text.substr(0, 4).find_first_of("/- ") != std::string_view::npos) {
    // Any century will do to see the order.
    const auto moment = ReadMoment(Trim(text), {.base_year = 2000});
    if (moment.ok() && *moment && (*moment)->proves) {
      date_orders_.insert(*(*moment)->proves);
    }
  }
}

Spelling::Spelling(const SpellingOptions& options)
    : decimal_separator_(options.decimal_separator),
      dates_{.stated_order = options.date_order,
             .base_year = options.base_year},
      zone_(options.time_zone) {}

Spelling Spelling::WithPoints(absl::TimeZone zone) {
  return Spelling({.decimal_separator = '.', .time_zone = zone});
}

bool Spelling::SettleNumbers(const Evidence& evidence) {
  if (!decimal_separator_ && evidence.decimal_separators_.size() == 1) {
    decimal_separator_ = *evidence.decimal_separators_.begin();
  }
  return decimal_separator_.has_value();
}

void Spelling::Settle(const Evidence& evidence, bool favours_points) {
  if (!SettleNumbers(evidence) && evidence.decimal_separators_.empty() &&
      favours_points && !evidence.doubts_points_) {
    decimal_separator_ = '.';
  }
  if (evidence.date_orders_.size() == 1) {
    dates_.seen_order = *evidence.date_orders_.begin();
  }
}

absl::StatusOr<Value> Spelling::Read(const FieldType& type,
                                     std::string_view text,
                                     std::string& buffer) const {
  if (type.kind == TypeKind::kText) {
    return ParseValue(type, text, buffer);
  }
  text = Trim(text);
  if (text.empty() && type.kind != TypeKind::kBytes) {
    return Value();
  }
  if (type.extended) {
    if (const std::optional<Value> value = ReadExtended(type, text, zone_)) {
      return *value;
    }
  }
  switch (type.kind) {
    case TypeKind::kInt:
    case TypeKind::kDecimal:
    case TypeKind::kFloat:
      return ReadNumeric(type, text, buffer);
    case TypeKind::kDate:
    case TypeKind::kTimestamp:
      return ReadDated(type, text);
    case TypeKind::kTime: {
      if (type.precision) {
        DQ_ASSIGN(const absl::Duration time, ReadExactTimeOfDay(text));
        return FitTime(type, time, text);
      }
      DQ_ASSIGN(const int32_t seconds, ReadTimeOfDay(text));
      return Value(Int128{seconds});
    }
    case TypeKind::kBool:
      return ReadTruth(text);
    case TypeKind::kBytes:
      Consume(text, "\\x");
      [[fallthrough]];
    default:
      return ParseValue(type, WithoutTextMark(text), buffer);
  }
}

absl::StatusOr<Value> Spelling::ReadNumeric(const FieldType& type,
                                            std::string_view text,
                                            std::string& buffer) const {
  const bool exact = type.kind != TypeKind::kFloat;
  if (IsPlainNumber(text, exact ? type.scale : text.size(),
                    decimal_separator_)) {
    return ParseValue(type, text, buffer);
  }
  DQ_ASSIGN(const SpelledNumber number, ReadNumber(text, decimal_separator_));
  if (exact && number.shortened) {
    return Unfit(text,
                 "looks like a number whose last digits a spreadsheet has "
                 "dropped; write it out in full");
  }
  std::string plain;
  AppendPlain(number, plain);
  return ParseValue(type, plain, buffer);
}

absl::StatusOr<Value> Spelling::ReadDated(const FieldType& type,
                                          std::string_view text) const {
  DQ_ASSIGN(const std::optional<Moment> moment, ReadMoment(text, dates_));
  if (!moment) {
    return Value();
  }
  if (type.kind == TypeKind::kDate) {
    if (moment->seconds != 0 || moment->nanoseconds != 0) {
      return Unfit(text, "has a time of day, which a date cannot hold");
    }
    return Value(Int128{moment->days});
  }
  constexpr int64_t kYearOne = -62'135'596'800;
  constexpr int64_t kYearTenThousand = 253'402'300'800;
  if (type.local && moment->offset_seconds) {
    return Unfit(text,
                 "has a zone, which a datetime cannot hold; make the field a "
                 "timestamp(p)");
  }
  const absl::Time time = moment->In(type.local ? absl::UTCTimeZone() : zone_);
  const int64_t seconds = absl::ToUnixSeconds(time);
  if (!type.extended && (seconds < kYearOne || seconds >= kYearTenThousand)) {
    return Unfit(text, "lies outside the years 1 to 9999 in UTC");
  }
  if (moment->nanoseconds % 100 != 0) {
    return Unfit(text, "is finer than a timestamp's 100 ns");
  }
  if (type.precision) {
    return FitTime(type, time, text);
  }
  return Value(Int128{seconds} * 10'000'000 + moment->nanoseconds / 100);
}

}  // namespace deltaq::text
