#include "client/load/transform/sql_text.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/utf8.h"
#include "client/sql/sqlite_tokens.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

constexpr auto kUnsteadyWords =
    std::to_array<std::string_view>({"'now'",
                                     "'today'",
                                     "'tomorrow'",
                                     "'yesterday'",
                                     "clock_timestamp",
                                     "curdate",
                                     "current_date",
                                     "current_time",
                                     "current_timestamp",
                                     "curtime",
                                     "gen_random_uuid",
                                     "localtime",
                                     "localtimestamp",
                                     "nextval",
                                     "now",
                                     "rand",
                                     "random",
                                     "randomblob",
                                     "select",
                                     "statement_timestamp",
                                     "sysdate",
                                     "timeofday",
                                     "transaction_timestamp",
                                     "utc_date",
                                     "utc_time",
                                     "utc_timestamp",
                                     "uuid_short"});

// Returns the tokens in lower case, without comments and white space.
std::vector<std::string> TokensOf(std::string_view sql) {
  std::vector<std::string> tokens;
  while (!sql.empty()) {
    const std::string_view token = sql.substr(0, sql::SqlTokenLength(sql));
    sql.remove_prefix(token.size());
    if (!sql::StartsSqlComment(token) && !absl::ascii_isspace(token[0])) {
      tokens.push_back(absl::AsciiStrToLower(std::string(token)));
    }
  }
  return tokens;
}

}  // namespace

std::string_view WhyNotOneExpression(std::string_view sql) {
  const std::vector<std::string> tokens = TokensOf(sql);
  int depth = 0;
  for (const std::string& token : tokens) {
    if (token == ";") {
      return "an expression has no semicolon";
    }
    depth += static_cast<int>(token == "(") - static_cast<int>(token == ")");
    if (depth < 0) {
      break;
    }
  }
  if (depth != 0) {
    return "its parentheses do not match";
  }
  return tokens.empty() ? "the expression is empty" : "";
}

std::string Enclosed(std::string_view sql) {
  return fmt::format("({}\n)", sql);
}

bool Mentions(std::string_view sql, std::string_view field) {
  const std::string text = " " + utf8::ToLower(sql) + " ";
  const std::string name = utf8::ToLower(field);
  const auto is_in_word = [](char c) {
    return absl::ascii_isalnum(c) || c == '_';
  };
  for (size_t at = text.find(name); at != std::string::npos;
       at = text.find(name, at + 1)) {
    if (!is_in_word(text[at - 1]) && !is_in_word(text[at + name.size()])) {
      return true;
    }
  }
  return false;
}

std::optional<std::string> FindUnsteadyWord(std::string_view sql,
                                            const Schema& schema) {
  for (const std::string& token : TokensOf(sql)) {
    if (std::ranges::count(kUnsteadyWords, token) != 0 && !schema.Find(token)) {
      return token;
    }
  }
  return std::nullopt;
}

std::optional<std::string> FindUnknownQuotedName(std::string_view sql,
                                                 const Schema& schema) {
  const std::vector<std::string> tokens = TokensOf(sql);
  if (std::ranges::count(tokens, "select") != 0) {
    return std::nullopt;
  }
  for (const std::string& token : tokens) {
    if (token.starts_with('"') &&
        !schema.Find(token.substr(1, token.size() - 2))) {
      return token;
    }
  }
  return std::nullopt;
}

}  // namespace deltaq::load
