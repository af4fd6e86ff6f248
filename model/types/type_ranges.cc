#include "model/types/type_ranges.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/utf8.h"
#include "fmt/format.h"

namespace deltaq {
namespace {

// 0001-01-01 and 9999-12-31.
constexpr int64_t kFirstDay = -719162;
constexpr int64_t kLastDay = 2932896;

constexpr uint64_t kEachByte = 0x0101010101010101;

// Ors together what `faults` makes of every eight bytes. `filler` has none.
uint64_t ScanWords(std::string_view text, char filler, auto faults) {
  uint64_t found = 0;
  uint64_t word = 0;
  for (; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    found |= faults(word);
  }
  word = kEachByte * filler;
  for (const char c : text) {
    word = word << 8 | static_cast<uint8_t>(c);
  }
  return found | faults(word);
}

std::string WhyNotText(const FieldType& type, std::string_view text) {
  size_t characters = text.size();
  if (!IsPlainAscii(text)) {
    const size_t valid = utf8::ValidPrefixSize(text);
    if (valid < text.size()) {
      return fmt::format("byte {} of the text, 0x{:02X}, is not UTF-8",
                         valid + 1, static_cast<uint8_t>(text[valid]));
    }
    if (text.find('\0') != std::string_view::npos) {
      return "text cannot hold a NUL character; use a bytes field";
    }
    characters = utf8::CountCharacters(text);
  }
  if (type.length != 0 && characters > type.length) {
    return fmt::format("{} has {} characters, too many for {}", Quoted(text),
                       characters, type.ToString());
  }
  return {};
}

std::string WhyNotString(const FieldType& type, std::string_view text) {
  if (type.kind == Kind::kText) {
    return WhyNotText(type, text);
  }
  if (type.kind == Kind::kNumc &&
      (text.size() != type.length || !AllDigits(text))) {
    return fmt::format("{} is not a {}: it takes 1 to {} digits", Quoted(text),
                       type.ToString(), type.length);
  }
  return {};
}

std::string WhyOutOfBounds(const FieldType& type, Int128 number) {
  switch (type.kind) {
    case Kind::kDecimal:
      return fmt::format("{} has too many digits for {}",
                         FormatValue(type, number), type.ToString());
    case Kind::kDate:
    case Kind::kTimestamp:
      return type.extended
                 ? fmt::format(
                       "the year lies beyond what {} holds; make the field "
                       "text",
                       type.ToString())
                 : fmt::format("the {} lies outside the years 1 to 9999",
                               type.ToString());
    case Kind::kTime:
      return "the time lies outside 00:00:00 to 24:00:00";
    default:
      return fmt::format("{} is out of range for {}", number, type.ToString());
  }
}

}  // namespace

Bounds BoundsOf(const FieldType& type, bool key_figure) {
  if (type.extended) {
    return {-InfinityOf(type), InfinityOf(type)};
  }
  switch (type.kind) {
    case Kind::kDecimal:
      return {1 - kPowersOfTen[type.length], kPowersOfTen[type.length] - 1};
    case Kind::kBool:
      return {0, 1};
    case Kind::kDate:
      return {kFirstDay, kLastDay};
    case Kind::kTime:
      return {0, type.precision ? kTicksPerDay : kSecondsPerDay};
    case Kind::kTimestamp:
      return {Int128{kFirstDay} * kTicksPerDay,
              Int128{kLastDay + 1} * kTicksPerDay - 1};
    default:
      constexpr Int128 kMax = std::numeric_limits<int64_t>::max();
      return {key_figure ? -kMax : -kMax - 1, kMax};
  }
}

bool IsExtendedValue(FieldType type, const Value& value) {
  if (!type.extended || IsNull(value)) {
    return false;
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return !std::isfinite(*real);
  }
  type.extended = false;
  return !BoundsOf(type, /*key_figure=*/false).Hold(std::get<Int128>(value));
}

bool AllDigits(std::string_view text) {
  // A digit's high nibble is 3, and stays so when 6 is added.
  return ScanWords(text, '0', [](uint64_t word) {
           return ((word ^ kEachByte * 0x30) |
                   ((word + kEachByte * 6) ^ kEachByte * 0x30)) &
                  kEachByte * 0xF0;
         }) == 0;
}

bool IsPlainAscii(std::string_view text) {
  // Subtracting one sets the high bit of a NUL.
  return ScanWords(text, ' ', [](uint64_t word) {
           return (word | (word - kEachByte)) & kEachByte * 0x80;
         }) == 0;
}

std::string WhyNotHeld(const FieldType& type, bool key_figure,
                       const Value& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return WhyNotString(type, *text);
  }
  if (const auto* number = std::get_if<Int128>(&value)) {
    if (!BoundsOf(type, key_figure).Hold(*number)) {
      return WhyOutOfBounds(type, *number);
    }
    if (type.precision &&
        static_cast<int64_t>(*number) % TicksPerStep(type) != 0 &&
        *number != InfinityOf(type) && *number != -InfinityOf(type)) {
      return fmt::format("{} has too many decimal places for {}",
                         FormatValue(type, value), type.ToString());
    }
  }
  if (const auto* real = std::get_if<double>(&value);
      real != nullptr && !type.extended && !std::isfinite(*real)) {
    return fmt::format("{} is not a finite float", *real);
  }
  return {};
}

std::string Quoted(std::string_view text) {
  const std::string_view shown = utf8::Truncate(text, 64);
  return fmt::format("{:?}{}", shown, shown.size() < text.size() ? "..." : "");
}

}  // namespace deltaq
