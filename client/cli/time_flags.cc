#include "client/cli/time_flags.h"

#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/duration.h"
#include "base/try.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::cli {
namespace {

// Takes Z, UTC or an offset off the end. Without any, the zone is UTC.
absl::TimeZone TakeZone(absl::string_view& text) {
  // The last dash of 2026-03-01 begins no offset.
  constexpr size_t kDashBeforeDay = 7;
  const size_t sign = text.find_last_of("+-");
  absl::Time midnight;
  if (sign != absl::string_view::npos &&
      (sign != kDashBeforeDay || text[4] != '-') &&
      absl::ParseTime("%Ez", text.substr(sign), &midnight, nullptr)) {
    text = text.substr(0, sign);
    return absl::FixedTimeZone(
        -static_cast<int>(absl::ToUnixSeconds(midnight)));
  }
  if (!absl::ConsumeSuffix(&text, "UTC")) {
    absl::ConsumeSuffix(&text, "Z");
  }
  return absl::UTCTimeZone();
}

// Begins the text with a date, if it has a word for one or only a time of day.
std::string WithDate(absl::string_view text, absl::CivilDay today) {
  if (absl::ConsumePrefix(&text, "YESTERDAY")) {
    return absl::FormatCivilTime(today - 1) + std::string(text);
  }
  if (absl::ConsumePrefix(&text, "TODAY") || text.find(':') <= 2) {
    return absl::FormatCivilTime(today) + " " + std::string(text);
  }
  return std::string(text);
}

std::optional<absl::Time> ParseTypedTime(const std::string& typed,
                                         absl::Time now) {
  absl::string_view age = typed;
  absl::ConsumeSuffix(&age, " ago");
  if (const auto duration = ParseDuration({age.data(), age.size()});
      duration.ok()) {
    return now - *duration;
  }
  const std::string upper = absl::AsciiStrToUpper(typed);
  absl::string_view text = absl::StripAsciiWhitespace(upper);
  if (text == "NOW") {
    return now;
  }
  const absl::TimeZone zone = TakeZone(text);
  const std::string dated = WithDate(text, absl::ToCivilDay(now, zone));
  for (const std::string clock :
       {"", " %H:%M", " %H:%M:%E*S", "T%H:%M", "T%H:%M:%E*S"}) {
    absl::Time time;
    if (absl::ParseTime("%E4Y-%m-%d" + clock, dated, zone, &time, nullptr)) {
      return time;
    }
  }
  return std::nullopt;
}

absl::StatusOr<google::protobuf::Timestamp> TimeOfFlag(const Invocation& call,
                                                       const std::string& flag,
                                                       absl::Time now) {
  if (const auto time = ParseTypedTime(call.Text(flag), now)) {
    return ToWire(*time);
  }
  return UsageError(
      fmt::format("{}: \"{}\" is not a time; write 2026-03-01, \"2026-03-01 "
                  "14:30\", 2026-03-01T14:30+01:00, yesterday, or 2h for two "
                  "hours ago",
                  flag, call.Text(flag)));
}

}  // namespace

Flag SinceFlag() {
  return {"--since", "TIME",
          "Only from this time on: 2026-03-01, '2026-03-01 14:30', yesterday, "
          "2h. It is UTC unless it has an offset"};
}

Flag UntilFlag() { return {"--until", "TIME", "Only before this time"}; }

absl::StatusOr<v1::TimeRange> TimeRangeOf(const Invocation& call) {
  const absl::Time now = absl::Now();
  v1::TimeRange range;
  if (call.Has("--since")) {
    DQ_ASSIGN(*range.mutable_since(), TimeOfFlag(call, "--since", now));
  }
  if (call.Has("--until")) {
    DQ_ASSIGN(*range.mutable_until(), TimeOfFlag(call, "--until", now));
  }
  if (range.has_since() && range.has_until() &&
      FromWire(range.since()) >= FromWire(range.until())) {
    return UsageError(
        "--until must be later than --since. A date means the start of its "
        "day, so for one whole day give the next one as --until");
  }
  return range;
}

}  // namespace deltaq::cli
