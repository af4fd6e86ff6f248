#include "model/text/strings.h"

#include "absl/strings/match.h"

namespace deltaq::text {

bool IsOneOf(std::string_view text,
             std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    return absl::EqualsIgnoreCase({text.data(), text.size()},
                                  {word.data(), word.size()});
  });
}

std::string Fold(std::string_view title) { return utf8::ToLower(Trim(title)); }

}  // namespace deltaq::text
