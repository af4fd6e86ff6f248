#include "client/sql/sqlite_tokens.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace deltaq::sql {
namespace {

// Removes the first token from `text`, and returns it. A comment is a space.
std::string_view TakeSqlToken(std::string_view& text) {
  const std::string_view token = text.substr(0, SqlTokenLength(text));
  text.remove_prefix(token.size());
  return StartsSqlComment(token) ? " " : token;
}

}  // namespace

bool StartsSqlComment(std::string_view text) {
  return text.starts_with("--") || text.starts_with("/*");
}

size_t SqlTokenLength(std::string_view text) {
  const auto through = [&](std::string_view closing, size_t from) {
    const size_t found = text.find(closing, from);
    return found == std::string_view::npos ? text.size()
                                           : found + closing.size();
  };
  if (StartsSqlComment(text)) {
    return through(text[0] == '-' ? "\n" : "*/", 2);
  }
  if (text[0] == '[') {
    return through("]", 1);
  }
  size_t end = 0;
  if (text[0] == '\'' || text[0] == '"' || text[0] == '`') {
    // A doubled quote stands for itself.
    while (end < text.size() && text[end] == text[0]) {
      end = through(text.substr(0, 1), end + 1);
    }
    return end;
  }
  const auto is_in_word = [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '$' || c >= 0x80;
  };
  while (end < text.size() && is_in_word(text[end])) {
    ++end;
  }
  return std::max<size_t>(end, 1);
}

std::string ConditionOfIndex(std::string_view create_index) {
  while (!create_index.empty() &&
         !absl::EqualsIgnoreCase(std::string(TakeSqlToken(create_index)),
                                 "WHERE")) {
  }
  std::string condition;
  while (!create_index.empty()) {
    condition += TakeSqlToken(create_index);
  }
  return condition;
}

bool CanSkipOtherTriggers(std::string_view create_trigger) {
  std::string words;
  while (!create_trigger.empty()) {
    const std::string token(TakeSqlToken(create_trigger));
    if (absl::ascii_isalpha(token[0])) {
      words += " " + absl::AsciiStrToUpper(token);
    }
  }
  return absl::StrContains(words, " AFTER ") &&
         (absl::StrContains(words, " RAISE IGNORE") ||
          absl::StrContains(words, " RAISE FAIL"));
}

}  // namespace deltaq::sql
