#include "client/cli/advice.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/shell.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

struct Advice {
  Reason reason;
  // {deltaq} is the program with the user's --server and --system. {name} and
  // {source} are the subscription and the DataSource that the user named.
  std::string_view text;
  // If set, the row holds only for this command.
  std::string_view command;
  // If set, the row holds only for a message with these words.
  std::string_view words;
};

// The first row that holds is taken.
constexpr auto kAdvice = std::to_array<Advice>({
    {Reason::kUnknownSource,
     "`{deltaq} source list` shows the DataSources that exist."},
    {Reason::kUnknownSubscription,
     "`{deltaq} status` shows the subscriptions that exist."},
    {Reason::kUnknownLuw,
     "`{deltaq} luws {source}` lists the LUWs that are retained."},
    {Reason::kUnknownRequest,
     "`{deltaq} requests {name}` lists the subscription's requests."},
    {.reason = Reason::kInvalidArgument,
     .text = "`{deltaq} requests {name}` lists the subscription's requests.",
     .command = "rewind"},
    {Reason::kMassDeletion, "To allow it, add --allow-mass-delete."},
    {.reason = Reason::kAwaitsSetup,
     .text =
         "To push a snapshot, run `{deltaq} push {source} FILE --snapshot`.",
     .words = "for a refill"},
    {Reason::kSubscriptionExists, "To alter it, add --alter."},
    {.reason = Reason::kSubscriptionChanged,
     .text = "To take the change, add --out DIR --accept-changes, and act on "
             "the file changes.json there.",
     .command = "pull"},
    {.reason = Reason::kIncompatibleChange,
     .text = "To drop a field, add --drop FIELD.",
     .words = "a field to drop"},
    {.reason = Reason::kIncompatibleChange,
     .text = "To allow a refill, add --refill.",
     .words = "allow a refill"},
    {.reason = Reason::kPurged,
     .text = "To alter it without data, subscribe with --alter --no-data.",
     .words = "alter the subscription without data"},
    {Reason::kAwaitsSetup,
     "To push a setup, run `{deltaq} push {source} FILE --setup`."},
    {.reason = Reason::kInvalidRecord,
     .text = "To push the file as a snapshot, add --snapshot.",
     .command = "push",
     .words = "takes only snapshots"},
    {.reason = Reason::kImpossibleSubscription,
     .text = "To take after images, add --images after.",
     .words = "subscribe to after images"},
    {.reason = Reason::kImpossibleSubscription,
     .text = "To take additive images, add --images additive.",
     .words = "subscribe to additive images"},
    {.reason = Reason::kCheckpointConflict,
     .text = "To do that, run `{deltaq} reset {name}`, and then load with "
             "--mode init.",
     .command = "load",
     .words = "replace an unknown history"},
    {Reason::kCheckpointConflict,
     "To reset the subscription, run `{deltaq} reset {name}`."},
    {Reason::kCutOff,
     "To reset the subscription, run `{deltaq} reset {name}`."},
});

}  // namespace

std::string ProgramWithServer(const Invocation& call) {
  const char* usual = std::getenv("DELTAQ_SERVER");
  const std::string server = call.Text("--server");
  return server.empty() || (usual != nullptr && server == usual)
             ? "deltaq"
             : "deltaq --server " + ShellWord(server);
}

std::string AdviceFor(const absl::Status& error, std::string_view command,
                      const Invocation& call) {
  const Reason reason = ReasonOf(error);
  const auto* advice = std::ranges::find_if(kAdvice, [&](const Advice& row) {
    return row.reason == reason &&
           (row.command.empty() || row.command == command) &&
           MessageOf(error).find(row.words) != std::string_view::npos;
  });
  if (advice == kAdvice.end()) {
    return {};
  }
  // With SOURCE=FILE, the error may be about any of several DataSources.
  const auto argument = [&](const std::string& name) {
    const std::string value = call.Takes(name) ? call.Text(name, name) : name;
    return value.find('=') == std::string::npos ? value : name;
  };
  return fmt::format(
      fmt::runtime(advice->text),
      fmt::arg("deltaq",
               ProgramWithServer(call) +
                   (call.Has("--system") ? " --system " + call.Text("--system")
                                         : "")),
      fmt::arg("name", argument("NAME")),
      fmt::arg("source", argument("SOURCE")));
}

}  // namespace deltaq::cli
