#include "model/text/time_spelling.h"

#include <array>
#include <chrono>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::text {
namespace {

constexpr int32_t kDaySeconds = 24 * 3600;

// For a few digits.
int SmallNumber(std::string_view digits) {
  int number = 0;
  for (const char digit : digits) {
    number = number * 10 + (digit - '0');
  }
  return number;
}

absl::Status Misspelled(std::string_view text, std::string_view problem) {
  return Error(Reason::kInvalidRecord,
               fmt::format("{} {}", Excerpt(text), problem));
}

absl::Status NotADate(std::string_view text) {
  return Misspelled(text,
                    AllDigits(text) && text.size() == 5
                        ? "is not a date; if it is a spreadsheet's serial "
                          "number, save the column as dates"
                        : "is not a date such as 2026-03-01");
}

// From 1. Zero if the text does not start with an English month.
int ConsumeMonthName(std::string_view& text) {
  constexpr std::array<std::string_view, 12> kMonths = {
      "january", "february", "march",     "april",   "may",      "june",
      "july",    "august",   "september", "october", "november", "december"};
  size_t size = 0;
  while (size < text.size() && absl::ascii_isalpha(text[size])) {
    ++size;
  }
  for (size_t month = 0; size >= 3 && month < kMonths.size(); ++month) {
    if (IsOneOf(text.substr(0, size), {kMonths[month].substr(0, size)})) {
      text.remove_prefix(size);
      return static_cast<int>(month) + 1;
    }
  }
  return 0;
}

struct DateParts {
  std::string_view year;
  int month = 0;
  int day = 0;
};

// "1 Mar 2026", "01-MAR-26" or "March 1, 2026".
std::optional<DateParts> ConsumeNamedDate(std::string_view& text) {
  const auto skip_marks = [&] {
    text.remove_prefix(std::min(text.find_first_not_of(" -.,/"), text.size()));
  };
  std::string_view day = ConsumeDigits(text);
  skip_marks();
  const int month = ConsumeMonthName(text);
  skip_marks();
  if (day.empty()) {
    day = ConsumeDigits(text);
    skip_marks();
  }
  if (month == 0 || day.size() > 2) {
    return std::nullopt;
  }
  return DateParts{ConsumeDigits(text), month, SmallNumber(day)};
}

// Three numbers with the same mark between them.
struct DateNumbers {
  std::array<std::string_view, 3> parts;
  char mark = 0;
};

std::optional<DateNumbers> ConsumeDateNumbers(std::string_view& text) {
  std::string_view rest = text;
  DateNumbers numbers;
  for (size_t i = 0; i < 3; ++i) {
    numbers.parts[i] = ConsumeDigits(rest);
    if (i == 0 && !rest.empty()) {
      numbers.mark = rest[0];
    }
    if (numbers.parts[i].empty() || numbers.parts[i].size() > 4 ||
        (i < 2 && !Consume(rest, {&numbers.mark, 1}))) {
      return std::nullopt;
    }
  }
  if (numbers.mark != '-' && numbers.mark != '/' && numbers.mark != '.') {
    return std::nullopt;
  }
  text = rest;
  return numbers;
}

// Nullopt if nothing settles it.
std::optional<DateOrder> OrderOf(const DateNumbers& numbers,
                                 const DateHints& hints, Moment& moment) {
  if (numbers.parts[0].size() == 4) {
    return DateOrder::kYearFirst;
  }
  const bool short_year = numbers.parts[2].size() != 4;
  if (hints.stated_order &&
      (short_year || hints.stated_order != DateOrder::kYearFirst)) {
    return hints.stated_order;
  }
  if (numbers.mark == '.') {
    return DateOrder::kDayFirst;
  }
  // 26-03-01 may start with the year, so no number in it proves anything.
  if (short_year && numbers.mark == '-') {
    return std::nullopt;
  }
  const int first = SmallNumber(numbers.parts[0]);
  const int second = SmallNumber(numbers.parts[1]);
  if (first > 12 || second > 12) {
    moment.proves = first > 12 ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
    return moment.proves;
  }
  return first == second ? DateOrder::kDayFirst : hints.seen_order;
}

DateParts Arrange(const DateNumbers& numbers, DateOrder order) {
  const auto& [a, b, c] = numbers.parts;
  if (order == DateOrder::kYearFirst) {
    return {a, SmallNumber(b), SmallNumber(c)};
  }
  return order == DateOrder::kDayFirst
             ? DateParts{c, SmallNumber(b), SmallNumber(a)}
             : DateParts{c, SmallNumber(a), SmallNumber(b)};
}

absl::Status ConsumeDate(std::string_view& rest, const DateHints& hints,
                         Moment& moment) {
  const std::string_view text = rest;
  std::optional<DateParts> date;
  if (rest.size() >= 8 && AllDigits(rest.substr(0, 8))) {
    date = {rest.substr(0, 4), SmallNumber(rest.substr(4, 2)),
            SmallNumber(rest.substr(6, 2))};
    rest.remove_prefix(8);
  } else if (const auto numbers = ConsumeDateNumbers(rest)) {
    const std::optional<DateOrder> order = OrderOf(*numbers, hints, moment);
    if (!order) {
      return Misspelled(text,
                        "may start with the day or the month, and the file "
                        "does not settle which; add --date-order dmy or "
                        "--date-order mdy");
    }
    date = Arrange(*numbers, *order);
  } else {
    date = ConsumeNamedDate(rest);
  }
  if (!date || (date->year.size() != 4 && date->year.size() != 2) ||
      date->month > 12 || date->day > 31) {
    return NotADate(text);
  }
  int year = SmallNumber(date->year);
  if (date->year.size() == 2) {
    if (!hints.base_year) {
      return Misspelled(text,
                        "has no century; add --base-year with the earliest "
                        "year that it may mean, such as 1950");
    }
    year = *hints.base_year + (year + 100 - *hints.base_year % 100) % 100;
  }
  const auto day = std::chrono::year(year) / date->month / date->day;
  if (year == 0 || !day.ok()) {
    return Misspelled(text, "is no day of the calendar");
  }
  moment.days = std::chrono::sys_days(day).time_since_epoch().count();
  return absl::OkStatus();
}

bool SetFraction(std::string_view digits, Moment& moment) {
  for (size_t place = 0; place < 9; ++place) {
    moment.nanoseconds = moment.nanoseconds * 10 +
                         (place < digits.size() ? digits[place] - '0' : 0);
  }
  return digits.find_first_not_of('0', 9) == std::string_view::npos;
}

bool ConsumeTime(std::string_view& rest, Moment& moment) {
  std::string_view hours = ConsumeDigits(rest);
  std::string_view minutes;
  std::string_view seconds = "00";
  std::string_view fraction;
  if (hours.size() == 6 || hours.size() == 13) {
    minutes = hours.substr(2, 2);
    seconds = hours.substr(4, 2);
    fraction = hours.substr(6);
    hours = hours.substr(0, 2);
  } else if (Consume(rest, ":")) {
    minutes = ConsumeDigits(rest);
    if (Consume(rest, ":")) {
      seconds = ConsumeDigits(rest);
    } else if (rest.starts_with('.')) {
      // A spreadsheet's mm:ss.0, which has lost its hours.
      return false;
    }
  }
  if (fraction.empty() && (Consume(rest, ".") || Consume(rest, ","))) {
    fraction = ConsumeDigits(rest);
  }
  if (hours.empty() || hours.size() > 2 || minutes.size() != 2 ||
      seconds.size() != 2 || minutes[0] > '5' || seconds[0] > '5' ||
      !SetFraction(fraction, moment)) {
    return false;
  }
  int hour = SmallNumber(hours);
  Consume(rest, "\u202F");
  rest = Trim(rest);
  if (rest.size() >= 2 && IsOneOf(rest.substr(0, 2), {"am", "pm"})) {
    if (hour > 12) {
      return false;
    }
    hour = hour % 12 + (IsOneOf(rest.substr(0, 2), {"pm"}) ? 12 : 0);
    rest = Trim(rest.substr(2));
  }
  moment.has_time = true;
  moment.seconds =
      hour * 3600 + SmallNumber(minutes) * 60 + SmallNumber(seconds);
  return moment.seconds + (moment.nanoseconds > 0 ? 1 : 0) <= kDaySeconds;
}

// All of `text` is an offset, or it is empty.
bool SetOffset(std::string_view text, Moment& moment) {
  if (text.empty()) {
    return true;
  }
  if (text == "Z" || IsOneOf(text, {"z", "utc", "gmt"})) {
    moment.offset_seconds = 0;
    return true;
  }
  const bool west = Consume(text, "-");
  if ((!west && !Consume(text, "+")) || text.size() < 2) {
    return false;
  }
  const std::string_view hours = text.substr(0, 2);
  text.remove_prefix(2);
  const bool has_minutes = Consume(text, ":") || !text.empty();
  if (!AllDigits(hours) || SmallNumber(hours) > 23 ||
      (has_minutes &&
       (text.size() != 2 || !AllDigits(text) || text[0] > '5'))) {
    return false;
  }
  const int size = SmallNumber(hours) * 3600 + SmallNumber(text) * 60;
  moment.offset_seconds = west ? -size : size;
  return true;
}

}  // namespace

absl::CivilSecond Moment::civil() const {
  return absl::CivilSecond() + (int64_t{days} * kDaySeconds + seconds);
}

absl::Time Moment::In(absl::TimeZone zone) const {
  const absl::Time whole =
      offset_seconds || zone == absl::UTCTimeZone()
          ? absl::FromUnixSeconds(int64_t{days} * kDaySeconds + seconds -
                                  offset_seconds.value_or(0))
          : zone.At(civil()).pre;
  return whole + absl::Nanoseconds(nanoseconds);
}

absl::StatusOr<std::optional<Moment>> ReadMoment(std::string_view text,
                                                 const DateHints& hints) {
  if (text.starts_with('0') &&
      text.find_first_not_of("0-./: TZ") == std::string_view::npos) {
    return std::nullopt;
  }
  Moment moment;
  std::string_view rest = text;
  DQ_TRY(ConsumeDate(rest, hints, moment));
  if (!rest.empty()) {
    if (!Consume(rest, "T") && !Consume(rest, "t")) {
      Consume(rest, ",");
      rest = Trim(rest);
    }
    if (!ConsumeTime(rest, moment) || !SetOffset(rest, moment)) {
      return Misspelled(text,
                        "is not a date or a timestamp such as "
                        "2026-03-01T12:30:00Z");
    }
  }
  return moment;
}

absl::StatusOr<int32_t> ReadTimeOfDay(std::string_view text) {
  Moment moment;
  std::string_view rest = text;
  if (!ConsumeTime(rest, moment) || !rest.empty() || moment.nanoseconds != 0) {
    return Misspelled(text, "is not a time in whole seconds such as 12:30:00");
  }
  return moment.seconds;
}

absl::StatusOr<absl::Duration> ReadExactTimeOfDay(std::string_view text) {
  Moment moment;
  std::string_view rest = text;
  if (!ConsumeTime(rest, moment) || !rest.empty()) {
    return Misspelled(text, "is not a time such as 12:30:00.5");
  }
  return absl::Seconds(moment.seconds) + absl::Nanoseconds(moment.nanoseconds);
}

}  // namespace deltaq::text
