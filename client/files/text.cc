#include "client/files/text.h"

#include "absl/strings/match.h"
#include "base/utf8.h"
#include "fmt/format.h"

namespace deltaq::files {

bool IsOneOf(std::string_view text,
             std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    return absl::EqualsIgnoreCase({text.data(), text.size()},
                                  {word.data(), word.size()});
  });
}

std::string Fold(std::string_view title) { return utf8::ToLower(Trim(title)); }

std::string Excerpt(std::string_view text) {
  const std::string_view shown = utf8::Truncate(text, 60);
  return fmt::format("\"{}{}\"", shown,
                     shown.size() < text.size() ? "..." : "");
}

}  // namespace deltaq::files
