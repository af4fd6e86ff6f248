#include "absl/strings/str_join.h"
#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/spelling.h"
#include "client/cli/terminal.h"
#include "client/definitions/definition_file.h"
#include "deltaq/admin.h"
#include "deltaq/process.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::cli {
namespace {

absl::Status RunSourceApply(const Invocation& call) {
  DQ_ASSIGN(const DataSource source,
            definitions::ReadDefinition(call.Text("FILE")));
  DQ_ASSIGN(const Client client, call.Connect());
  const ApplyOptions options{.drop_fields = call.Texts("--drop"),
                             .allow_refill = call.Has("--refill")};
  DQ_ASSIGN(const auto applied, Admin(client).ApplySource(source, options));
  const std::string outcome = NameOf(applied.outcome());
  std::string_view remark;
  if (applied.emptied()) {
    remark = applied.unfilled()
                 ? " and emptied; its subscriptions wait until you push a "
                   "snapshot or run its extractor"
                 : " and emptied; push its history again";
  } else if (applied.unfilled()) {
    remark = "; its state awaits push --setup";
  }
  return call.Report(
      {{"name", source.name},
       {"outcome", outcome},
       {"unfilled", applied.unfilled()},
       {"emptied", applied.emptied()}},
      fmt::format("DataSource {} {}{}", source.name, outcome, remark));
}

absl::Status RunSourceList(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_ASSIGN(const auto sources, Admin(client).ListSources());
  if (call.Has("--json")) {
    return Print({{"sources", SourcesJson(sources)}});
  }
  return Print(SourcesTable(sources).ToString());
}

Json FieldJson(const v1::Field& field) {
  return Json::Object({
      {"name", field.name()},
      {"type", field.type()},
      {"key", field.key()},
      {"key_figure", field.key_figure()},
      {"selection", field.selection()},
      {"hidden", field.hidden()},
      {"inversion", field.inversion()},
      {"unit", TextOrNull(field.unit())},
      {"aliases", Json::ArrayOf(field.aliases())},
      {"description", field.description()},
      {"renamed_from", TextOrNull(field.renamed_from())},
      {"native_type", TextOrNull(field.native_type())},
  });
}

absl::Status RunSourceShow(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_ASSIGN(const auto status, Admin(client).GetSource(call.Text("SOURCE")));
  const v1::DataSource& wire = status.source();
  DQ_ASSIGN(const DataSource source, FromWire(wire));
  if (!call.Has("--json")) {
    return Print(definitions::FormatDefinition(source));
  }
  Json::Members members = MembersOf(status);
  members.insert(
      members.end(),
      {{"description", source.description},
       {"on_mismatch", NameOf(wire.on_mismatch())},
       {"on_repeated_key", NameOf(wire.on_repeated_key())},
       {"retention_seconds", absl::ToInt64Seconds(source.retention)},
       {"collect_every_seconds",
        source.collect_every == absl::ZeroDuration()
            ? Json()
            : Json(absl::ToInt64Seconds(source.collect_every))},
       {"max_delete_percent", source.max_delete_percent},
       {"file", Json::Object({source.file.begin(), source.file.end()})},
       {"fields", Json::Array(wire.fields(), FieldJson)}});
  return Print(members);
}

absl::Status RunSourceDelete(const Invocation& call) {
  const std::string name = call.Text("SOURCE");
  DQ_ASSIGN(const Client client, call.Connect());
  const Admin admin(client);
  DQ_ASSIGN(const auto status, admin.GetSource(name));
  DQ_TRY(call.Confirm(
      fmt::format("Delete DataSource {} with {} and {} of state?", name,
                  Count(status.retained().records(), "queued record"),
                  Count(status.state_rows(), "row"))));
  DQ_TRY(admin.DeleteSource(name));
  return call.Report({{"name", name}},
                     fmt::format("DataSource {} deleted", name));
}

// The targets that a process's own images give the right figures in.
std::vector<std::string> TargetsOf(const Process& process) {
  switch (process.images) {
    case Process::Images::kAfter:
      return {"dso", "psa"};
    case Process::Images::kAdditive:
      return {"dso-sum", "cube", "psa"};
    default:
      return {"dso", "dso-sum", "cube", "psa"};
  }
}

absl::Status RunProcesses(const Invocation& call) {
  Table table({"PROCESS", "ACCEPTS", "DELTA TYPE", "STATE", "ITS IMAGES FIT"});
  std::vector<Json> listed;
  for (const Process& process : Processes()) {
    std::vector<std::string_view> modes;
    std::vector<std::string> names;
    for (const char mode : process.modes) {
      modes.push_back(ModeName(static_cast<RecordMode>(mode)));
      names.emplace_back(modes.back().empty() ? "blank" : modes.back());
    }
    table.Add({std::string(process.name),
               names.empty() ? "snapshots" : absl::StrJoin(names, ", "),
               std::string(process.delta_type),
               process.always_keeps_state ? "always" : "optional",
               absl::StrJoin(TargetsOf(process), ", ")});
    listed.push_back(
        Json::Object({{"name", process.name},
                      {"modes", Json::ArrayOf(modes)},
                      {"delta_type", process.delta_type},
                      {"always_keeps_state", process.always_keeps_state},
                      {"targets", Json::ArrayOf(TargetsOf(process))}}));
  }
  if (call.Has("--json")) {
    return Print({{"processes", Json::Array(listed)}});
  }
  return Print(table.ToString());
}

}  // namespace

Command SourceApplyCommand() {
  return {.name = "source apply",
          .summary = "Create or alter a DataSource",
          .flags = {{.name = "FILE",
                     .help = "Its definition in TOML; - is standard input",
                     .required = true},
                    {.name = "--drop",
                     .value = "FIELD",
                     .help = "Give up this field and its values",
                     .repeated = true},
                    {"--refill", "",
                     "Empty the DataSource if its values cannot be converted"},
                    JsonFlag()},
          .examples = {"deltaq source apply orders.toml",
                       "deltaq source apply orders.toml --drop FAX"},
          .run = RunSourceApply};
}

Command SourceListCommand() {
  return {.name = "source list",
          .summary = "List the DataSources",
          .flags = {JsonFlag()},
          .examples = {"deltaq source list"},
          .run = RunSourceList};
}

Command SourceShowCommand() {
  return {.name = "source show",
          .summary = "Print a definition, as source apply reads it",
          .flags = {SourceArgument(), JsonFlag()},
          .examples = {"deltaq source show orders > orders.toml"},
          .run = RunSourceShow};
}

Command SourceDeleteCommand() {
  return {.name = "source delete",
          .summary = "Delete a DataSource with its queue and state",
          .flags = {SourceArgument(), YesFlag(), JsonFlag()},
          .examples = {"deltaq source delete orders"},
          .run = RunSourceDelete};
}

Command ProcessesCommand() {
  return {.name = "processes",
          .summary = "Print the table of delta processes",
          .flags = {JsonFlag()},
          .examples = {"deltaq processes"},
          .run = RunProcesses};
}

}  // namespace deltaq::cli
