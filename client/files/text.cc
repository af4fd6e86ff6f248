#include "client/files/text.h"

#include <clocale>
#include <cwctype>

#include "absl/strings/match.h"
#include "fmt/format.h"

namespace deltaq::files {
namespace {

bool ContinuesCharacter(char c) { return (c & 0xC0) == 0x80; }

}  // namespace

bool IsOneOf(std::string_view text,
             std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    return absl::EqualsIgnoreCase({text.data(), text.size()},
                                  {word.data(), word.size()});
  });
}

std::string Fold(std::string_view title) {
  static auto* const unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  title = Trim(title);
  std::string folded;
  for (size_t at = 0; at < title.size();) {
    char32_t code = static_cast<unsigned char>(title[at++]);
    if (code >= 0xC0) {
      code &= code >= 0xF0 ? 0x07 : code >= 0xE0 ? 0x0F : 0x1F;
      for (; at < title.size() && ContinuesCharacter(title[at]); ++at) {
        code = code << 6 | (title[at] & 0x3F);
      }
    }
    AppendUtf8(towlower_l(code, unicode), folded);
  }
  return folded;
}

size_t Characters(std::string_view text) {
  return text.size() -
         std::count_if(text.begin(), text.end(), ContinuesCharacter);
}

void AppendUtf8(char32_t code, std::string& out) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(0xFF80 >> more | code >> 6 * more);
  for (int left = more - 1; left >= 0; --left) {
    out += static_cast<char>(0x80 | (code >> 6 * left & 0x3F));
  }
}

std::string Excerpt(std::string_view text) {
  size_t size = 60;
  if (text.size() <= size) {
    return fmt::format("\"{}\"", text);
  }
  while (size > 0 && ContinuesCharacter(text[size])) {
    --size;
  }
  return fmt::format("\"{}...\"", text.substr(0, size));
}

}  // namespace deltaq::files
