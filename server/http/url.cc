#include "server/http/url.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "base/utf8.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::server {
namespace {

absl::StatusOr<std::string> PercentDecoded(std::string_view encoded) {
  std::string decoded;
  bool is_valid = true;
  for (size_t at = 0; at < encoded.size() && is_valid; ++at) {
    if (encoded[at] != '%') {
      decoded += encoded[at];
      continue;
    }
    const auto byte = text::ToInteger<uint8_t>(encoded.substr(at + 1, 2), 16);
    is_valid = byte && at + 2 < encoded.size();
    decoded += static_cast<char>(byte.value_or(0));
    at += 2;
  }
  if (!is_valid || !utf8::IsValid(decoded)) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} in the URL is not percent-encoded UTF-8",
                             utf8::Excerpt(encoded)));
  }
  return decoded;
}

absl::Status BadParameter(std::string_view name, std::string_view problem) {
  return Error(
      Reason::kInvalidArgument,
      fmt::format("the parameter {} {}", utf8::Excerpt(name), problem));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> SplitPath(std::string_view path) {
  std::vector<std::string> segments;
  for (const std::string_view segment : text::SplitAt(path, '/')) {
    DQ_ASSIGN(segments.emplace_back(), PercentDecoded(segment));
  }
  return segments;
}

std::string PercentEncoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const bool stays =
        absl::ascii_isalnum(c) ||
        std::string_view("-._~").find(c) != std::string_view::npos;
    encoded += stays ? std::string(1, c)
                     : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

absl::StatusOr<Query> Query::Parse(std::string_view query) {
  std::string spaced(query);
  std::ranges::replace(spaced, '+', ' ');
  Query parsed;
  for (const std::string_view parameter : text::SplitAt(spaced, '&')) {
    const size_t equals = std::min(parameter.find('='), parameter.size());
    auto& [name, value] = parsed.parameters_.emplace_back();
    DQ_ASSIGN(name, PercentDecoded(parameter.substr(0, equals)));
    DQ_ASSIGN(value, PercentDecoded(parameter.substr(
                         std::min(equals + 1, parameter.size()))));
  }
  return parsed;
}

absl::Status Query::AllowOnly(const std::vector<std::string_view>& names,
                              std::string_view repeatable) const {
  for (const auto& [name, value] : parameters_) {
    if (std::ranges::find(names, name) == names.end()) {
      return BadParameter(name, fmt::format("is unknown; this route takes {}",
                                            fmt::join(names, ", ")));
    }
    if (name != repeatable && Find(name) != value) {
      return BadParameter(name, "is given twice");
    }
  }
  return absl::OkStatus();
}

std::optional<std::string> Query::Find(std::string_view name) const {
  for (const auto& parameter : parameters_) {
    if (parameter.first == name) {
      return parameter.second;
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<uint64_t>> Query::Number(
    std::string_view name) const {
  const std::optional<std::string> value = Find(name);
  const auto number = text::ToInteger<uint64_t>(value.value_or(""));
  if (value && !number) {
    return BadParameter(name, "must be a whole number, from 0");
  }
  return number;
}

absl::StatusOr<bool> Query::Switch(std::string_view name) const {
  const std::string value = Find(name).value_or("false");
  if (!value.empty() && value != "true" && value != "false") {
    return BadParameter(name, "must be true or false");
  }
  return value != "false";
}

}  // namespace deltaq::server
