#include "client/load/transform/sql_text.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>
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

// With fewer arguments than this, each of these takes the clock for one.
constexpr auto kFewestSteadyArguments =
    std::to_array<std::pair<std::string_view, int>>({{"age", 2},
                                                     {"date", 1},
                                                     {"datetime", 1},
                                                     {"julianday", 1},
                                                     {"strftime", 2},
                                                     {"time", 1},
                                                     {"unix_timestamp", 1},
                                                     {"unixepoch", 1},
                                                     {"uuid", 1}});

// Returns how many arguments follow a function's name, or nullopt if it is no
// call.
std::optional<int> CountArguments(std::span<const std::string> after_name) {
  if (after_name.size() < 2 || after_name[0] != "(") {
    return std::nullopt;
  }
  int arguments = after_name[1] == ")" ? 0 : 1;
  int depth = 0;
  for (const std::string& token : after_name) {
    depth += static_cast<int>(token == "(") - static_cast<int>(token == ")");
    if (depth == 0) {
      break;
    }
    arguments += static_cast<int>(depth == 1 && token == ",");
  }
  return arguments;
}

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
  const std::vector<std::string> tokens = TokensOf(sql);
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::optional<int> arguments =
        CountArguments(std::span(tokens).subspan(i + 1));
    const auto lacks_arguments = [&](const auto& function) {
      return function.first == tokens[i] && arguments &&
             *arguments < function.second;
    };
    const bool is_field = !arguments && schema.Find(tokens[i]);
    if ((std::ranges::count(kUnsteadyWords, tokens[i]) != 0 && !is_field) ||
        std::ranges::any_of(kFewestSteadyArguments, lacks_arguments)) {
      return tokens[i];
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
