// The commands that change a queue as a whole.

#include <filesystem>

#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/spelling.h"
#include "client/cli/terminal.h"
#include "deltaq/admin.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

absl::Status RunCollect(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_ASSIGN(const auto run, Admin(client).Collect(call.Text("SOURCE")));
  return call.Report(MembersOf(run.released()),
                     "released " + Amount(run.released()));
}

absl::Status RunReverse(const Invocation& call) {
  const uint64_t position = *call.Number("POSITION");
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_ASSIGN(const auto reversal,
            Admin(client).Reverse(call.Text("SOURCE"), Position{position}));
  return call.Report({{"position", reversal.position()},
                      {"queued_records", reversal.queued_records()}},
                     fmt::format("reversed LUW {} by LUW {} with {}", position,
                                 reversal.position(),
                                 Count(reversal.queued_records(), "record")));
}

absl::Status RunPurge(const Invocation& call) {
  // An unset variable in a script must not widen this to every DataSource.
  if (call.Has("SOURCE") && call.Text("SOURCE").empty()) {
    return UsageError("SOURCE is empty");
  }
  DQ_ASSIGN(const Client client, call.Connect());
  if (call.Has("--force")) {
    DQ_TRY(
        call.Confirm(fmt::format("Remove all records of {}, confirmed or not?",
                                 call.Text("SOURCE", "every DataSource"))));
  }
  DQ_ASSIGN(const auto purge,
            Admin(client).Purge(call.Text("SOURCE"), call.Has("--force")));
  const auto& cut_off = purge.cut_off_subscriptions();
  Json::Members members = MembersOf(purge.removed());
  members.emplace_back("cut_off_subscriptions", Json::ArrayOf(cut_off));
  std::string sentence = "removed " + Amount(purge.removed());
  if (!cut_off.empty()) {
    sentence += fmt::format("; cut off until a reset and a new init: {}",
                            fmt::join(cut_off, ", "));
  }
  return call.Report(members, sentence);
}

absl::Status RunBackup(const Invocation& call) {
  std::error_code error;
  const std::string folder = std::filesystem::absolute(call.Text("DIR"), error);
  if (error) {
    return UsageError("DIR: " + error.message());
  }
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_TRY(Admin(client).Backup(folder));
  return call.Report({{"directory", folder}},
                     fmt::format("backed up to {} on the server", folder));
}

}  // namespace

Command CollectCommand() {
  return {.name = "collect",
          .summary = "Release the LUWs that wait for a collective run",
          .flags = {SourceArgument(), JsonFlag()},
          .examples = {"deltaq collect orders"},
          .run = RunCollect};
}

Command ReverseCommand() {
  return {.name = "reverse",
          .summary = "Undo a LUW by queueing its opposite",
          .flags = {SourceArgument(),
                    {.name = "POSITION",
                     .help = "The LUW, as deltaq luws lists it",
                     .type = Flag::Type::kNumber,
                     .required = true},
                    JsonFlag()},
          .examples = {"deltaq reverse orders 42"},
          .run = RunReverse};
}

Command PurgeCommand() {
  return {
      .name = "purge",
      .summary = "Remove confirmed records whose retention has passed",
      .flags = {{.name = "SOURCE", .help = "Only this DataSource"},
                {"--force", "",
                 "Remove everything, and cut off subscriptions that need it"},
                YesFlag(),
                JsonFlag()},
      .examples = {"deltaq purge", "deltaq purge orders --force"},
      .run = RunPurge};
}

Command BackupCommand() {
  return {.name = "backup",
          .summary = "Make an online backup that deltaqd --data can open",
          .flags = {{.name = "DIR",
                     .help = "A new folder on the server's machine",
                     .required = true},
                    JsonFlag()},
          .examples = {"deltaq backup /var/backups/deltaq/2026-03-01"},
          .run = RunBackup};
}

}  // namespace deltaq::cli
