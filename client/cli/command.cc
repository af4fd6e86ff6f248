#include "client/cli/command.h"

#include <unistd.h>

#include <cstdio>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "base/duration.h"
#include "client/cli/terminal.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

constexpr const char* kUsagePayload = "deltaq.cli.Usage";

}  // namespace

Flag JsonFlag() { return {.name = "--json", .help = "Report as JSON"}; }

Flag YesFlag() { return {.name = "--yes", .help = "Do not ask first"}; }

Flag SourceArgument() {
  return {.name = "SOURCE", .help = "The DataSource", .required = true};
}

Flag SubscriptionArgument() {
  return {.name = "NAME", .help = "The subscription", .required = true};
}

std::vector<Flag> WithFileFlags(std::vector<Flag> flags) {
  for (const files::FormatOption& option : files::FormatOptions()) {
    flags.push_back({.name = option.Flag(),
                     .value = std::string(option.value_name),
                     .help = std::string(option.help)});
  }
  return flags;
}

Invocation::Invocation(Values values) : values_(std::move(values)) {}

bool Invocation::Has(const std::string& flag) const {
  return !Texts(flag).empty();
}

std::string Invocation::Text(const std::string& flag,
                             std::string_view fallback) const {
  return Has(flag) ? Texts(flag).front() : std::string(fallback);
}

const std::vector<std::string>& Invocation::Texts(
    const std::string& flag) const {
  return values_.at(flag);
}

std::optional<uint64_t> Invocation::Number(const std::string& flag) const {
  if (!Has(flag)) {
    return std::nullopt;
  }
  return std::stoull(Text(flag));
}

std::optional<absl::Duration> Invocation::Duration(
    const std::string& flag) const {
  if (!Has(flag)) {
    return std::nullopt;
  }
  return deltaq::ParseDuration(Text(flag)).value();
}

absl::StatusOr<files::FileSettings> Invocation::FileSettings() const {
  files::FileSettings settings;
  for (const files::FormatOption& option : files::FormatOptions()) {
    if (Has(option.Flag())) {
      settings.emplace(
          option.key, option.value_name.empty() ? "true" : Text(option.Flag()));
    }
  }
  if (const auto format = files::ParseFileFormat(settings); !format.ok()) {
    return UsageError(MessageOf(format.status()));
  }
  return settings;
}

absl::Status Invocation::Confirm(std::string_view question) const {
  if (Has("--yes")) {
    return absl::OkStatus();
  }
  if (isatty(STDIN_FILENO) == 0) {
    return absl::CancelledError(
        fmt::format("{} There is no terminal to ask on: pass --yes", question));
  }
  std::cerr << Printable(question) << " [y/N] ";
  std::string answer;
  std::getline(std::cin, answer);
  absl::StripAsciiWhitespace(&answer);
  absl::AsciiStrToLower(&answer);
  return answer == "y" || answer == "yes"
             ? absl::OkStatus()
             : absl::CancelledError("nothing was changed");
}

absl::Status Invocation::Report(const Json::Members& json,
                                std::string_view sentence) const {
  if (Has("--json")) {
    return Print(json);
  }
  Say(sentence);
  return absl::OkStatus();
}

absl::Status UsageError(std::string_view message) {
  absl::Status status = Error(Reason::kInvalidArgument, message);
  status.SetPayload(kUsagePayload, absl::Cord());
  return status;
}

bool IsUsageError(const absl::Status& status) {
  return status.GetPayload(kUsagePayload).has_value();
}

}  // namespace deltaq::cli
