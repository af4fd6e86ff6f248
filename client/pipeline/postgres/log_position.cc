#include "client/pipeline/postgres/log_position.h"

#include <vector>

#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::pipeline {

std::string FormatLsn(Lsn lsn) {
  return fmt::format("{:X}/{:X}", lsn >> 32, static_cast<uint32_t>(lsn));
}

std::optional<Lsn> ParseLsn(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) {
    return std::nullopt;
  }
  const auto high = text::ToInteger<uint32_t>(text.substr(0, slash), 16);
  const auto low = text::ToInteger<uint32_t>(text.substr(slash + 1), 16);
  return high && low ? std::optional((Lsn{*high} << 32) | *low) : std::nullopt;
}

std::optional<LogPosition> LogPosition::Parse(std::string_view text) {
  const std::vector<std::string> words =
      absl::StrSplit(std::string(text), absl::ByAnyChar(" @:"));
  if (words.size() != 8 || words[1] != "after" || words[4] != "in") {
    return std::nullopt;
  }
  const std::optional<Lsn> lsn = ParseLsn(words[0]);
  const std::optional<Lsn> commit = ParseLsn(words[2]);
  const std::optional<int64_t> time = text::ToInteger<int64_t>(words[3]);
  if (!lsn || !commit || !time) {
    return std::nullopt;
  }
  return LogPosition{*lsn, *commit, *time, {words[5], words[6], words[7]}};
}

std::string LogPosition::ToString() const {
  return fmt::format("{} after {}@{} in {}:{}:{}", FormatLsn(lsn),
                     FormatLsn(last_commit), last_commit_time, history.database,
                     history.timeline, history.publication);
}

}  // namespace deltaq::pipeline
