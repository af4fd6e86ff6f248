#pragma once

// Small pieces of the parsers in this folder.

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/utf8.h"

namespace deltaq::text {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
inline constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }

inline bool AllDigits(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), IsDigit);
}

// Removes `prefix` from `text` if it is there.
inline bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) {
    return false;
  }
  text.remove_prefix(prefix.size());
  return true;
}

inline bool ConsumeLast(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) {
    return false;
  }
  text.remove_suffix(suffix.size());
  return true;
}

inline std::string_view ConsumeDigits(std::string_view& text) {
  size_t count = 0;
  while (count < text.size() && IsDigit(text[count])) {
    ++count;
  }
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

// Returns the text without spaces, tabs and no-break spaces at its ends.
inline std::string_view Trim(std::string_view text) {
  while (Consume(text, " ") || Consume(text, "\t") ||
         Consume(text, kNoBreakSpace)) {
  }
  while (ConsumeLast(text, " ") || ConsumeLast(text, "\t") ||
         ConsumeLast(text, kNoBreakSpace)) {
  }
  return text;
}

// Returns nullopt unless all of `text` is a number that fits.
template <typename Integer>
std::optional<Integer> ToInteger(std::string_view text, int base = 10) {
  Integer number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, base);
  if (error != std::errc() || stop != end) {
    return std::nullopt;
  }
  return number;
}

// Returns the pieces between the separators, without the empty ones.
inline std::vector<std::string_view> SplitAt(std::string_view text,
                                             char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end != 0) {
      pieces.push_back(text.substr(0, end));
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

// Compares in any ASCII letter case.
bool IsOneOf(std::string_view text,
             std::initializer_list<std::string_view> words);

// Returns the form in which titles are compared: trimmed and in lower case, in
// every script.
std::string Fold(std::string_view title);

using utf8::Excerpt;

}  // namespace deltaq::text
