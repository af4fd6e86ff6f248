#include <array>
#include <charconv>
#include <chrono>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/time/civil_time.h"
#include "deltaq/value.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

// Writes `number` so that it ends at `end`, padded with zeros to `width`, and
// returns where it starts.
char* WriteBackwards(Uint128 number, int width, char* end) {
  // Dividing 128 bits is slow, and seldom needed.
  for (; number >> 64 != 0; number /= 10, --width) {
    *--end = static_cast<char>('0' + static_cast<int>(number % 10));
  }
  for (auto low = static_cast<uint64_t>(number); low != 0 || width > 0;
       low /= 10, --width) {
    *--end = static_cast<char>('0' + low % 10);
  }
  return end;
}

void FormatExact(Int128 units, uint8_t scale, std::string& out) {
  // A sign, a leading zero, and as many places as a scale can name.
  std::array<char, 260> digits;
  const auto magnitude = static_cast<Uint128>(units);
  char* begin = WriteBackwards(units < 0 ? -magnitude : magnitude, scale + 1,
                               digits.end());
  if (units < 0) {
    *--begin = '-';
  }
  out.append(begin, digits.end() - begin - scale);
  if (scale > 0) {
    out.push_back('.');
    out.append(digits.end() - scale, scale);
  }
}

// Appends a pattern such as "00:00:00" with its three numbers filled in.
void FormatTriple(std::string_view pattern, uint64_t first, uint64_t second,
                  uint64_t third, std::string& out) {
  out.append(pattern);
  char* end = out.data() + out.size();
  WriteBackwards(third % 100, 0, end);
  WriteBackwards(second % 100, 0, end - 3);
  WriteBackwards(first % (pattern.size() == 8 ? 100 : 10000), 0, end - 6);
}

// Returns what must end the whole value: " BC" for a year before 1.
std::string_view FormatDate(const FieldType& type, int64_t days,
                            std::string& out) {
  if (type.extended &&
      IsExtendedValue({.kind = Kind::kDate, .extended = true}, Int128{days})) {
    const absl::CivilDay day = absl::CivilDay(1970, 1, 1) + days;
    const bool before_christ = day.year() < 1;
    out += fmt::format("{:04}-{:02}-{:02}",
                       before_christ ? 1 - day.year() : day.year(), day.month(),
                       day.day());
    return before_christ ? " BC" : "";
  }
  const std::chrono::year_month_day date{
      std::chrono::sys_days(std::chrono::days(days))};
  FormatTriple("0000-00-00", static_cast<int>(date.year()),
               static_cast<unsigned>(date.month()),
               static_cast<unsigned>(date.day()), out);
  return "";
}

void FormatTimeOfDay(int64_t seconds, int64_t fraction, std::string& out) {
  FormatTriple("00:00:00", seconds / 3600, seconds / 60 % 60, seconds % 60,
               out);
  if (fraction > 0) {
    out.append(".0000000");
    WriteBackwards(fraction, 0, out.data() + out.size());
    out.resize(out.find_last_not_of('0') + 1);
  }
}

void FormatTimestamp(const FieldType& type, int64_t ticks, std::string& out) {
  const int64_t of_day = (ticks % kTicksPerDay + kTicksPerDay) % kTicksPerDay;
  const std::string_view era = FormatDate(
      type, ticks / kTicksPerDay - (ticks % kTicksPerDay < 0 ? 1 : 0), out);
  out.push_back('T');
  FormatTimeOfDay(of_day / kTicksPerSecond, of_day % kTicksPerSecond, out);
  out.append(type.local ? "" : "Z").append(era);
}

void FormatNumber(const FieldType& type, Int128 number, std::string& out) {
  if (type.extended &&
      (number == InfinityOf(type) || number == -InfinityOf(type))) {
    out.append(number > 0 ? "infinity" : "-infinity");
    return;
  }
  const auto word = static_cast<int64_t>(number);
  switch (type.kind) {
    case Kind::kBool:
      out.append(number != 0 ? "true" : "false");
      break;
    case Kind::kDate:
      out.append(FormatDate(type, static_cast<int32_t>(number), out));
      break;
    case Kind::kTime:
      if (type.precision) {
        FormatTimeOfDay(word / kTicksPerSecond, word % kTicksPerSecond, out);
      } else {
        FormatTimeOfDay(word, 0, out);
      }
      break;
    case Kind::kTimestamp:
      FormatTimestamp(type, word, out);
      break;
    default:
      FormatExact(number, type.scale, out);
  }
}

}  // namespace

void FormatValue(const FieldType& type, const Value& value, std::string& out) {
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    if (type.kind == Kind::kBytes) {
      out.append(absl::BytesToHexString({text->data(), text->size()}));
    } else {
      out.append(*text);
    }
  } else if (const auto* number = std::get_if<Int128>(&value)) {
    FormatNumber(type, *number, out);
  } else if (const auto* real = std::get_if<double>(&value)) {
    if (!std::isfinite(*real)) {
      out.append(std::isnan(*real) ? "NaN"
                 : *real > 0       ? "Infinity"
                                   : "-Infinity");
      return;
    }
    std::array<char, 32> shortest;
    out.append(shortest.begin(),
               std::to_chars(shortest.begin(), shortest.end(), *real).ptr);
  }
}

std::string FormatValue(const FieldType& type, const Value& value) {
  std::string text;
  FormatValue(type, value, text);
  return text;
}

}  // namespace deltaq
