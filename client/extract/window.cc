#include "client/extract/window.h"

#include <algorithm>

#include "base/try.h"
#include "deltaq/errors.h"
#include "deltaq/process.h"
#include "fmt/format.h"
#include "model/text/spelling.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

using DeltaType = GenericDelta::Type;

constexpr int64_t kBillion = 1'000'000'000;
constexpr FieldType kNumberType{FieldType::Kind::kDecimal, 38, 9};
constexpr std::string_view kNoValueYet = "none";

// In the repeated hour of autumn, a local timestamp stands for two instants.
struct PossibleValues {
  DeltaValue earlier;
  DeltaValue later;
};

DeltaValue InstantValue(absl::Time time) {
  const int64_t seconds = absl::ToUnixSeconds(time);
  return DeltaValue{seconds} * kBillion +
         absl::ToInt64Nanoseconds(time - absl::FromUnixSeconds(seconds));
}

absl::Time InstantOf(DeltaValue number) {
  return absl::FromUnixSeconds(static_cast<int64_t>(number / kBillion)) +
         absl::Nanoseconds(static_cast<int64_t>(number % kBillion));
}

DeltaValue DayValue(absl::Time time, absl::TimeZone zone) {
  return absl::ToCivilDay(time, zone) - absl::CivilDay();
}

// Returns the DeltaValue of one unit of the job's intervals.
DeltaValue IntervalUnit(DeltaType type) {
  return type == DeltaType::kTimestamp ? 1'000'000
         : type == DeltaType::kDay     ? 1
                                       : kBillion;
}

std::string FormatDeltaValue(DeltaType type, DeltaValue number) {
  if (type == DeltaType::kTimestamp) {
    return absl::FormatTime("%E4Y-%m-%dT%H:%M:%E*SZ", InstantOf(number),
                            absl::UTCTimeZone());
  }
  if (type == DeltaType::kDay) {
    return absl::FormatTime("%E4Y-%m-%d", InstantOf(number * 86'400 * kBillion),
                            absl::UTCTimeZone());
  }
  std::string text = FormatValue(kNumberType, number);
  text.erase(text.find_last_not_of('0') + 1);
  text.erase(text.find_last_not_of('.') + 1);
  return text;
}

absl::StatusOr<std::optional<PossibleValues>> ReadNumberValue(
    std::string_view text) {
  static const text::Spelling spelling = text::Spelling::WithPoints();
  std::string unused;
  DQ_ASSIGN(const Value value, spelling.Read(kNumberType, text, unused));
  return PossibleValues{std::get<Int128>(value), std::get<Int128>(value)};
}

// Databases compare such text to select rows, so it must sort in time order.
bool SortsByTime(std::string_view text) {
  return text.size() >= 8 &&
         (text::AllDigits(text.substr(0, 8)) ||
          (text.size() >= 10 && text::AllDigits(text.substr(0, 4)) &&
           text[4] == '-' && text[7] == '-' &&
           text::AllDigits(text.substr(8, 2))));
}

// Returns nullopt for a blank or initial value.
absl::StatusOr<std::optional<PossibleValues>> ReadDeltaValue(
    const GenericDelta& delta, std::string_view text, bool utc) {
  text = text::Trim(text);
  if (text.empty()) {
    return std::nullopt;
  }
  if (delta.type == DeltaType::kNumber) {
    return ReadNumberValue(text);
  }
  const auto read = text::ReadMoment(text, {});
  if (read.ok() && !*read) {
    return std::nullopt;
  }
  const bool day = delta.type == DeltaType::kDay;
  if (!read.ok() || !SortsByTime(text) || !(day || (*read)->has_time)) {
    return Error(Reason::kInvalidRecord,
                 fmt::format("{} is not a {}", text::Excerpt(text),
                             day ? "day such as 2026-03-01 or 20260301"
                                 : "timestamp such as 2026-03-01T12:30:00Z or "
                                   "20260301123000"));
  }
  const text::Moment& moment = **read;
  if (moment.has_time && (utc || moment.offset_seconds)) {
    const absl::Time time = moment.In(absl::UTCTimeZone());
    const DeltaValue number =
        day ? DayValue(time, delta.time_zone) : InstantValue(time);
    return PossibleValues{number, number};
  }
  if (day) {
    return PossibleValues{moment.days, moment.days};
  }
  const absl::TimeZone::TimeInfo local = delta.time_zone.At(moment.civil());
  return PossibleValues{
      InstantValue(std::min(local.pre, local.post)) + moment.nanoseconds,
      InstantValue(std::max(local.pre, local.post)) + moment.nanoseconds};
}

// Returns nullopt for kNoValueYet.
absl::StatusOr<std::optional<DeltaValue>> ReadPointer(
    const GenericDelta& delta, const std::string& pointer) {
  if (pointer == kNoValueYet) {
    return std::nullopt;
  }
  const auto values = ReadDeltaValue(delta, pointer, /*utc=*/true);
  if (!values.ok() || !*values ||
      FormatDeltaValue(delta.type, (*values)->earlier) != pointer) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("the job's pointer is {}, which does not suit the "
                             "type of its delta; move it with --set-pointer",
                             text::Excerpt(pointer)));
  }
  return (*values)->earlier;
}

// Whether a row that is selected again leaves every total as it is.
bool MayReadTwice(const GenericDelta& delta, const DataSource& source) {
  const Process* process = FindProcess(source.process);
  switch (process != nullptr ? process->images : Process::Images::kAdditive) {
    case Process::Images::kAfter:
      return true;
    case Process::Images::kInsert:
      return source.keep_state;
    case Process::Images::kBeforeAndAfter:
      // A before image that comes again is a mismatch, so only on request.
      return source.keep_state && delta.lower > 0;
    case Process::Images::kAdditive:
      break;
  }
  return false;
}

}  // namespace

absl::StatusOr<std::string> ParsePointer(const GenericDelta& delta,
                                         std::string_view text,
                                         absl::Time now) {
  DQ_ASSIGN(const std::optional<PossibleValues> values,
            ReadDeltaValue(delta, text, /*utc=*/false));
  if (!values) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("{} is not a pointer; to start again, set it to never",
                    text::Excerpt(text)));
  }
  if (delta.type != DeltaType::kNumber &&
      values->earlier > (delta.type == DeltaType::kDay
                             ? DayValue(now, delta.time_zone)
                             : InstantValue(now))) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} is in the future, so rows would be skipped",
                             text::Excerpt(text)));
  }
  return FormatDeltaValue(delta.type, values->earlier);
}

absl::StatusOr<Window> Window::Open(const GenericDelta& delta,
                                    const DataSource& source,
                                    const std::optional<std::string>& pointer,
                                    Clock clock) {
  Window window(delta);
  window.may_read_twice_ = MayReadTwice(delta, source);
  if (!window.may_read_twice_ && delta.lower > 0) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("a lower interval reads rows twice, and with "
                             "process {} they would count twice; remove lower, "
                             "and cover late commits with upper",
                             source.process));
  }
  const bool rereads_by_default = window.may_read_twice_ && source.keep_state &&
                                  delta.type == DeltaType::kTimestamp;
  const DeltaValue lower =
      delta.lower.value_or(rereads_by_default ? 300'000 : 0) *
      IntervalUnit(delta.type);
  if (pointer) {
    window.first_run_ = false;
    DQ_ASSIGN(window.pointer_, ReadPointer(delta, *pointer));
  }
  if (window.pointer_) {
    window.after_ = *window.pointer_ - lower;
  }
  if (delta.type != DeltaType::kNumber) {
    window.SetUpperBound(clock, lower);
  }
  return window;
}

void Window::SetUpperBound(Clock clock, DeltaValue lower) {
  // The last value of the last day or second that can receive no more rows.
  DeltaValue closed = 0;
  if (delta_.type == DeltaType::kDay) {
    through_ = DayValue(clock.now, delta_.time_zone) - delta_.upper.value_or(1);
    closed = DayValue(clock.open_from, delta_.time_zone) - 1;
  } else {
    through_ = InstantValue(clock.now -
                            absl::Milliseconds(delta_.upper.value_or(300'000)));
    closed = DeltaValue{absl::ToUnixSeconds(clock.open_from)} * kBillion - 100;
  }
  next_pointer_ = std::min(*through_, closed + lower);
  if (!may_read_twice_) {
    through_ = next_pointer_;
  }
}

absl::StatusOr<bool> Window::Admit(std::optional<std::string_view> value,
                                   bool utc) {
  DQ_ASSIGN(const std::optional<PossibleValues> values,
            ReadDeltaValue(delta_, value.value_or(""), utc));
  if (!values) {
    ++without_value_;
    return first_run_;
  }
  const auto within = [&](DeltaValue number) {
    return (!after_ || number > *after_) && (!through_ || number <= *through_);
  };
  // A row exists by the later of its instants, so that one alone loses nothing.
  const bool by_later = within(values->later);
  if (by_later || (may_read_twice_ && within(values->earlier))) {
    largest_ = std::max(
        largest_, std::optional(by_later ? values->later : values->earlier));
    return true;
  }
  held_back_ += through_ && values->later > *through_ ? 1 : 0;
  return false;
}

absl::Status Window::CheckValue(std::string_view value) const {
  return ReadDeltaValue(delta_, value, /*utc=*/false).status();
}

bool Window::IsBefore(std::string_view one, std::string_view other) const {
  const auto number = [&](std::string_view text) {
    const auto values = ReadDeltaValue(delta_, text, /*utc=*/false);
    return values.ok() && *values ? std::optional((*values)->later)
                                  : std::nullopt;
  };
  return number(one) < number(other);
}

std::optional<std::string> Window::after() const {
  return after_ ? std::optional(FormatDeltaValue(delta_.type, *after_))
                : std::nullopt;
}

std::optional<std::string> Window::through() const {
  return through_ ? std::optional(FormatDeltaValue(delta_.type, *through_))
                  : std::nullopt;
}

absl::Time Window::earliest() const {
  if (delta_.type == DeltaType::kTimestamp) {
    return InstantOf(*after_);
  }
  return absl::FromCivil(absl::CivilDay() + static_cast<int64_t>(*after_ + 1),
                         delta_.time_zone);
}

std::string Window::NextPointer() const {
  // Nullopt is less than any value.
  std::optional<DeltaValue> next = next_pointer_ ? next_pointer_ : largest_;
  if (stop_at_largest_) {
    next = std::min(next, largest_);
  }
  next = std::max(next, pointer_);
  return next ? FormatDeltaValue(delta_.type, *next) : std::string(kNoValueYet);
}

}  // namespace deltaq::extract
