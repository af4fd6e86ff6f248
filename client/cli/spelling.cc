#include "client/cli/spelling.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "client/cli/terminal.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::cli {
namespace {

// `name` is empty for a value of a later release.
std::string Unprefixed(const std::string& name, std::string_view prefix) {
  return name.starts_with(prefix)
             ? absl::AsciiStrToLower(absl::StrReplaceAll(
                   name.substr(prefix.size()), {{"_", "-"}}))
             : "unknown";
}

std::string SpellTime(const google::protobuf::Timestamp& time,
                      const char* format) {
  return time.seconds() == 0
             ? ""
             : absl::FormatTime(format, FromWire(time), absl::UTCTimeZone());
}

std::string StateCell(const v1::SourceStatus& status) {
  if (!status.source().keep_state()) {
    return "";
  }
  if (status.awaits_snapshot()) {
    return "awaits snapshot";
  }
  return status.unfilled() ? "awaits setup" : Count(status.state_rows(), "row");
}

std::string HoldersCell(const v1::SourceStatus& status) {
  constexpr int kMostNames = 5;
  const auto& holders = status.holders();
  std::vector<std::string> names(
      holders.begin(), holders.begin() + std::min(holders.size(), kMostNames));
  if (holders.size() > kMostNames) {
    names.push_back(fmt::format("and {} more", holders.size() - kMostNames));
  }
  if (status.held_by().empty() && status.pending().luws() != 0) {
    names.emplace_back("outside this token's scope");
  }
  // An earlier server names only one.
  return names.empty() ? status.held_by()
                       : fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

std::string NameOf(v1::RequestMode mode) {
  return Unprefixed(v1::RequestMode_Name(mode), "REQUEST_MODE_");
}
std::string NameOf(v1::RequestState state) {
  return Unprefixed(v1::RequestState_Name(state), "REQUEST_STATE_");
}
std::string NameOf(v1::ImageForm images) {
  return Unprefixed(v1::ImageForm_Name(images), "IMAGE_FORM_");
}
std::string NameOf(v1::SourceKind kind) {
  return Unprefixed(v1::SourceKind_Name(kind), "SOURCE_KIND_");
}
std::string NameOf(v1::UpdateMode mode) {
  return Unprefixed(v1::UpdateMode_Name(mode), "UPDATE_MODE_");
}
std::string NameOf(v1::OnMismatch choice) {
  return Unprefixed(v1::OnMismatch_Name(choice), "ON_MISMATCH_");
}
std::string NameOf(v1::OnRepeatedKey choice) {
  return Unprefixed(v1::OnRepeatedKey_Name(choice), "ON_REPEATED_KEY_");
}
std::string NameOf(v1::ApplySourceResponse::Outcome outcome) {
  return Unprefixed(v1::ApplySourceResponse::Outcome_Name(outcome), "OUTCOME_");
}
std::string NameOf(v1::Range::Sign sign) {
  return Unprefixed(v1::Range::Sign_Name(sign), "SIGN_");
}
std::string NameOf(v1::Range::Option option) {
  return Unprefixed(v1::Range::Option_Name(option), "OPTION_");
}

std::string TimeCell(const google::protobuf::Timestamp& time) {
  return SpellTime(time, "%Y-%m-%dT%H:%M:%SZ");
}

std::string AgeCell(const google::protobuf::Timestamp& time) {
  return time.seconds() == 0 ? "" : Age(absl::Now() - FromWire(time));
}

Json TimeJson(const google::protobuf::Timestamp& time) {
  return TextOrNull(SpellTime(time, "%Y-%m-%dT%H:%M:%E3SZ"));
}

Json TextOrNull(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

std::string Amount(const v1::Totals& totals) {
  return fmt::format("{} with {}", Count(totals.luws(), "LUW"),
                     Count(totals.records(), "record"));
}

Json::Members MembersOf(const v1::Totals& totals) {
  return {{"luws", totals.luws()},
          {"records", totals.records()},
          {"bytes", totals.bytes()}};
}

Json::Members MembersOf(const v1::Request& request) {
  return {
      {"id", request.id()},
      {"mode", NameOf(request.mode())},
      {"state", NameOf(request.state())},
      {"attempt", request.attempt()},
      {"start",
       request.has_start() ? Json(request.start().position()) : Json()},
      {"end", request.end().position()},
      {"luws", request.totals().luws()},
      {"records", request.totals().records()},
      {"bytes", request.totals().bytes()},
      {"delivered", request.delivered()},
      {"message", TextOrNull(request.message())},
      {"open_time", TimeJson(request.open_time())},
      {"update_time", TimeJson(request.update_time())},
  };
}

Json RequestJson(const v1::Request& request) {
  return Json::Object(MembersOf(request));
}

Json::Members MembersOf(const v1::SourceStatus& status) {
  return {
      {"name", status.source().name()},
      {"process", status.source().process()},
      {"kind", NameOf(status.source().kind())},
      {"keep_state", status.source().keep_state()},
      {"update_mode", NameOf(status.source().update_mode())},
      {"luws", status.retained().luws()},
      {"records", status.retained().records()},
      {"bytes", status.retained().bytes()},
      {"head", status.head()},
      {"head_time", TimeJson(status.head_time())},
      {"purged_through", status.purged_through()},
      {"waiting_luws", status.waiting().luws()},
      {"waiting_records", status.waiting().records()},
      {"unfilled", status.unfilled()},
      {"awaits_snapshot", status.awaits_snapshot()},
      {"state_rows", status.state_rows()},
      {"corrected_mismatches", status.corrected_mismatches()},
      {"subscriptions", Json::ArrayOf(status.subscriptions())},
      {"held_by", TextOrNull(status.held_by())},
      {"holders", Json::ArrayOf(status.holders())},
      {"subscriptions_out_of_scope", status.subscriptions_out_of_scope()},
  };
}

Json SourcesJson(const std::vector<v1::SourceStatus>& sources) {
  return Json::Array(sources, [](const v1::SourceStatus& status) {
    return Json::Object(MembersOf(status));
  });
}

Table SourcesTable(const std::vector<v1::SourceStatus>& sources) {
  Table table({"SOURCE", "PROCESS", ">HEAD", ">LUWS", ">RECORDS", ">SIZE",
               ">WAITING", ">STATE", "HELD BY"});
  for (const v1::SourceStatus& status : sources) {
    const uint64_t waiting = status.waiting().luws();
    table.Add({status.source().name(), status.source().process(),
               std::to_string(status.head()), Grouped(status.retained().luws()),
               Grouped(status.retained().records()),
               Size(status.retained().bytes()),
               waiting == 0 ? "" : Count(waiting, "LUW"), StateCell(status),
               HoldersCell(status)});
  }
  return table;
}

Json DatabasesJson(const v1::DescribeServerResponse& server) {
  return Json::Array(server.databases(), [](const auto& database) {
    return Json::Object({{"name", database.name()},
                         {"systems", Json::ArrayOf(database.systems())},
                         {"trouble", TextOrNull(database.trouble())}});
  });
}

Table DatabasesTable(const v1::DescribeServerResponse& server) {
  Table table({"DATABASE", "HOLDS", "STATUS"});
  for (const auto& database : server.databases()) {
    table.Add({database.name(),
               fmt::format("{}", fmt::join(database.systems(), ",")),
               database.trouble().empty() ? "ok" : database.trouble()});
  }
  return table;
}

}  // namespace deltaq::cli
