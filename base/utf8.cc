#include "base/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace deltaq::utf8 {
namespace {

// Most text is ASCII, which is skipped eight bytes at a time.
size_t SkipAscii(std::string_view bytes, size_t at) {
  for (uint64_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, bytes.data() + at, sizeof word);
    if ((word & 0x8080808080808080) != 0) {
      break;
    }
  }
  while (at < bytes.size() && (bytes[at] & 0x80) == 0) {
    ++at;
  }
  return at;
}

}  // namespace

std::optional<Character> FirstCharacter(std::string_view bytes) {
  utf8proc_int32_t code_point = 0;
  const utf8proc_ssize_t size =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(bytes.data()),
                       std::ssize(bytes), &code_point);
  if (size <= 0) {
    return std::nullopt;
  }
  return Character{static_cast<char32_t>(code_point),
                   static_cast<size_t>(size)};
}

size_t ValidPrefixSize(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    if ((bytes[at] & 0x80) == 0) {
      at = SkipAscii(bytes, at);
    } else if (const auto character = FirstCharacter(bytes.substr(at))) {
      at += character->size;
    } else {
      break;
    }
  }
  return at;
}

std::string ReplaceInvalid(std::string_view bytes) {
  std::string text(bytes);
  for (size_t at = ValidPrefixSize(bytes); at < bytes.size();
       at += ValidPrefixSize(bytes.substr(at))) {
    text[at++] = '?';
  }
  return text;
}

size_t CountCharacters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, IsContinuation);
}

std::string_view Truncate(std::string_view text, size_t max_bytes) {
  size_t size = std::min(text.size(), max_bytes);
  while (size > 0 && size < text.size() && IsContinuation(text[size])) {
    --size;
  }
  return text.substr(0, size);
}

std::string Excerpt(std::string_view text) {
  const std::string_view shown = Truncate(text, 60);
  return '"' + std::string(shown) +
         (shown.size() < text.size() ? "...\"" : "\"");
}

std::string ToLower(std::string_view bytes) {
  std::string lowered;
  while (!bytes.empty()) {
    const std::optional<Character> character = FirstCharacter(bytes);
    if (character) {
      Append(utf8proc_tolower(
                 static_cast<utf8proc_int32_t>(character->code_point)),
             lowered);
    } else {
      lowered += bytes.front();
    }
    bytes.remove_prefix(character ? character->size : 1);
  }
  return lowered;
}

void Append(char32_t code_point, std::string& out) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t size = utf8proc_encode_char(
      static_cast<utf8proc_int32_t>(code_point), bytes.data());
  out.append(bytes.begin(), bytes.begin() + size);
}

std::optional<size_t> DisplayWidth(char32_t code_point) {
  const auto code = static_cast<utf8proc_int32_t>(code_point);
  const utf8proc_property_t& property = *utf8proc_get_property(code);
  // The explicit direction marks show the rest of the line in another order.
  const bool reorders =
      (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  if (reorders || property.category == UTF8PROC_CATEGORY_CC ||
      property.category == UTF8PROC_CATEGORY_CN ||
      property.category == UTF8PROC_CATEGORY_ZL ||
      property.category == UTF8PROC_CATEGORY_ZP) {
    return std::nullopt;
  }
  return utf8proc_charwidth(code);
}

}  // namespace deltaq::utf8
