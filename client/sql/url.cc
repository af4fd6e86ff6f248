#include "client/sql/url.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/try.h"
#include "client/sql/connection.h"
#include "client/sql/drivers.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kSqliteScheme = "sqlite:";
constexpr std::string_view kOdbcScheme = "odbc:";
constexpr std::array<std::string_view, 4> kPythonSchemes = {
    "delta:", "duckdb:", "iceberg:", "parquet:"};

bool IsPostgresUrl(std::string_view url) {
  return url.starts_with("postgresql://") || url.starts_with("postgres://");
}

bool NamesSecret(std::string_view key) {
  std::string lower(key);
  absl::AsciiStrToLower(&lower);
  return std::ranges::any_of(
      std::array{"pwd", "pass", "secret", "token"},
      [&](const char* word) { return lower.find(word) != kNowhere; });
}

// Where the value that starts at `from` ends. ODBC's braces hide separators,
// and "}}" is a brace within them.
size_t EndOfValue(std::string_view pairs, size_t from, char separator) {
  size_t at = pairs.find_first_not_of(' ', from);
  if (at != kNowhere && pairs[at] == '{') {
    at = pairs.find('}', at);
    while (at != kNowhere && pairs.substr(at).starts_with("}}")) {
      at = pairs.find('}', at + 2);
    }
  }
  return std::min(pairs.find(separator, at), pairs.size());
}

// A piece without "=" counts as secret: it may be the rest of a password that
// holds the separator.
void FindSecretValues(std::string_view pairs, char separator,
                      std::vector<std::string_view>& secrets) {
  while (!pairs.empty()) {
    const size_t equals = pairs.find('=');
    size_t end = std::min(pairs.find(separator), pairs.size());
    if (equals >= end) {
      secrets.push_back(pairs.substr(0, end));
    } else {
      end = EndOfValue(pairs, equals + 1, separator);
      if (NamesSecret(pairs.substr(0, equals))) {
        secrets.push_back(pairs.substr(equals + 1, end - equals - 1));
      }
    }
    pairs.remove_prefix(std::min(end + 1, pairs.size()));
  }
}

// "user:password", taken up to the last "@".
std::string_view UserPart(std::string_view url) {
  const std::string_view rest = url.substr(url.find("//") + 2);
  const size_t at = rest.rfind('@');
  return rest.substr(0, at == kNowhere ? 0 : at);
}

// Parts of `url`, in order.
std::vector<std::string_view> SecretsOf(std::string_view url) {
  std::vector<std::string_view> secrets;
  if (url.starts_with(kOdbcScheme)) {
    FindSecretValues(url.substr(kOdbcScheme.size()), ';', secrets);
  } else if (IsPostgresUrl(url)) {
    const std::string_view user = UserPart(url);
    const std::string_view rest = url.substr(url.find("//") + 2);
    if (user.find('?') != kNowhere) {
      return {rest};  // The "@" may as well be in a parameter.
    }
    if (const size_t colon = user.find(':'); colon != kNowhere) {
      secrets.push_back(user.substr(colon + 1));
    }
    if (const size_t query = rest.find('?'); query != kNowhere) {
      FindSecretValues(rest.substr(query + 1), '&', secrets);
    }
  } else if (!url.starts_with(kSqliteScheme)) {
    secrets.push_back(url);
  }
  std::erase(secrets, "");
  return secrets;
}

// Returns the pairs that hold no secret. The name of a file is none.
std::string PublicPairs(std::string_view pairs, char separator) {
  std::vector<std::string_view> kept;
  for (size_t start = 0; start <= pairs.size();) {
    const size_t equals = pairs.find('=', start);
    size_t end = std::min(pairs.find(separator, start), pairs.size());
    bool is_secret = pairs.find_first_not_of(' ', start) < end;
    if (equals < end) {
      end = EndOfValue(pairs, equals + 1, separator);
      const std::string_view key = pairs.substr(start, equals - start);
      is_secret = NamesSecret(key) && key != "passfile" && end > equals + 1;
    }
    if (!is_secret) {
      kept.push_back(pairs.substr(start, end - start));
    }
    start = end + 1;
  }
  return fmt::to_string(fmt::join(kept, std::string_view(&separator, 1)));
}

}  // namespace

absl::Status CheckUrl(std::string_view url) {
  // libpq would take a part of such a password for the host, and show it.
  if (IsPostgresUrl(url) && UserPart(url).find_first_of("@/?") != kNowhere) {
    return Error(Reason::kInvalidArgument,
                 "the PostgreSQL URL is ambiguous: in a name or a password, "
                 "write @ as %40, / as %2F and ? as %3F");
  }
  if (IsPostgresUrl(url) || url.starts_with(kOdbcScheme) || SqlitePath(url)) {
    return absl::OkStatus();
  }
  if (const std::string_view scheme = url.substr(0, url.find(':') + 1);
      std::ranges::count(kPythonSchemes, scheme) != 0) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("the Python package deltaq loads and verifies {0} targets: "
                    "run `python -m deltaq load NAME --into {0}... --as KIND`",
                    scheme));
  }
  return Error(Reason::kInvalidArgument,
               "a database URL is sqlite:PATH, postgresql://... or "
               "odbc:CONNECTION-STRING");
}

std::optional<std::filesystem::path> SqlitePath(std::string_view url) {
  if (!url.starts_with(kSqliteScheme) || url == kSqliteScheme) {
    return std::nullopt;
  }
  return url.substr(kSqliteScheme.size());
}

std::string RemovePasswords(std::string_view url) {
  if (url.starts_with(kOdbcScheme)) {
    return std::string(kOdbcScheme) +
           PublicPairs(url.substr(kOdbcScheme.size()), ';');
  }
  if (!IsPostgresUrl(url)) {
    return std::string(url);
  }
  const size_t query = std::min(url.find('?'), url.size());
  std::string rest(url.substr(0, query));
  const std::string_view user = UserPart(url);
  if (const size_t colon = user.find(':'); colon != kNowhere) {
    rest.erase(user.data() - url.data() + colon, user.size() - colon);
  }
  if (query + 1 >= url.size()) {
    return rest.append(url.substr(query));
  }
  const std::string pairs = PublicPairs(url.substr(query + 1), '&');
  return pairs.empty() ? rest : rest + "?" + pairs;
}

std::string WithoutPassword(std::string_view url) {
  std::string shown;
  size_t from = 0;
  for (const std::string_view secret : SecretsOf(url)) {
    const size_t start = secret.data() - url.data();
    shown.append(url.substr(from, start - from)).append("***");
    from = start + secret.size();
  }
  return shown.append(url.substr(from));
}

absl::Status CannotConnect(std::string_view url, std::string_view reason) {
  std::string cleaned(reason);
  for (const std::string_view secret : SecretsOf(url)) {
    absl::StrReplaceAll({{std::string(secret), "***"}}, &cleaned);
  }
  return DatabaseError(
      Trouble::kLost,
      fmt::format("cannot connect to {}: {}", WithoutPassword(url), cleaned));
}

absl::StatusOr<std::unique_ptr<Connection>> Open(std::string_view url,
                                                 const OpenOptions& options) {
  DQ_TRY(CheckUrl(url));
  if (const std::optional<std::filesystem::path> file = SqlitePath(url)) {
    // An absolute path is never one of SQLite's special names.
    std::error_code error;
    const std::filesystem::path path =
        std::filesystem::absolute(options.base / *file, error);
    if (error) {
      return CannotConnect(url, error.message());
    }
    return OpenSqlite(path, options.create);
  }
  return IsPostgresUrl(url) ? OpenPostgres(url) : OpenOdbc(url);
}

}  // namespace deltaq::sql
