#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/table.h"
#include "client/cli/target_flags.h"
#include "client/cli/terminal.h"
#include "client/verify/verify.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

using verify::Difference;
using verify::kSource;
using verify::kTarget;

constexpr uint64_t kListedDifferences = 100;

const char* DifferenceName(const Difference& difference) {
  return difference.kind == Difference::Kind::kMissing ? "missing"
         : difference.kind == Difference::Kind::kExtra ? "extra"
                                                       : "changed";
}

std::string DifferenceLine(const Difference& difference) {
  const auto shown = [](const std::optional<std::string>& value) {
    return value ? "'" + Abbreviated(*value) + "'" : "null";
  };
  std::vector<std::string> key;
  key.reserve(difference.key.size());
  for (const auto& [field, value] : difference.key) {
    key.push_back(field + "=" + value.value_or("null"));
  }
  std::string line =
      fmt::format("{:8}{}", DifferenceName(difference), fmt::join(key, ", "));
  for (const auto& [field, values] : difference.fields) {
    line += fmt::format("; {} is {}, not {}", field, shown(values[kTarget]),
                        shown(values[kSource]));
  }
  return Printable(line) + "\n";
}

std::string VerdictText(const verify::Verdict& verdict, Position position) {
  Table table({verdict.source, ">SOURCE", ">TARGET"});
  table.Add(
      {"rows", Grouped(verdict.rows[kSource]), Grouped(verdict.rows[kTarget])});
  for (const auto& [field, unit, totals] : verdict.totals) {
    table.Add(
        {unit ? field + " " + *unit : field, totals[kSource], totals[kTarget]});
  }
  std::string text = table.ToString();
  for (const Difference& difference : verdict.differences) {
    text += DifferenceLine(difference);
  }
  return text +
         fmt::format("{} at position {}\n",
                     verdict.differing_keys == 0
                         ? "equal"
                         : "differs in " + Count(verdict.differing_keys, "key"),
                     Number(position));
}

Json DifferenceJson(const Difference& difference) {
  const auto field_json = [](const Difference::FieldValues& changed) {
    return Json::Object({{"field", changed.field},
                         {"source", changed.values[kSource]},
                         {"target", changed.values[kTarget]}});
  };
  const Json::Members key(difference.key.begin(), difference.key.end());
  return Json::Object({{"kind", DifferenceName(difference)},
                       {"key", Json::Object(key)},
                       {"fields", Json::Array(difference.fields, field_json)}});
}

Json VerdictJson(const verify::Verdict& verdict) {
  const auto total_json = [](const verify::FigureTotal& total) {
    return Json::Object({{"field", total.field},
                         {"unit", total.unit},
                         {"source", total.totals[kSource]},
                         {"target", total.totals[kTarget]}});
  };
  return Json::Object(
      {{"name", verdict.source},
       {"rows", Json::Object({{"source", verdict.rows[kSource]},
                              {"target", verdict.rows[kTarget]}})},
       {"totals", Json::Array(verdict.totals, total_json)},
       {"differing_keys", verdict.differing_keys},
       {"differences", Json::Array(verdict.differences, DifferenceJson)}});
}

absl::Status PrintVerdicts(const verify::Verification& found) {
  std::string text;
  for (const verify::Verdict& verdict : found.verdicts) {
    text += (text.empty() ? "" : "\n") + VerdictText(verdict, found.position);
  }
  return Print(text);
}

// The target cannot be brought up to date, but a new init would mend it.
bool CallsForInit(const absl::Status& status) {
  const Reason reason = ReasonOf(status);
  return reason == Reason::kCheckpointConflict || reason == Reason::kCutOff ||
         reason == Reason::kPurged || reason == Reason::kMismatch;
}

absl::Status Repair(const Invocation& call, const Client& client,
                    load::SqlTarget& target) {
  Say("repairing with a new init");
  LoadOptions options = LoadOptionsOf(call);
  options.replace_unknown_history = true;
  return Loader(client, call.Text("NAME"), target, std::move(options)).Reload();
}

absl::Status RunVerify(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  const Consumer consumer(client, call.Text("NAME"));
  DQ_ASSIGN(const auto target, TargetOf(call, consumer));
  const auto verify = [&]() -> absl::StatusOr<verify::Verification> {
    Loader loader(client, consumer.subscription(), *target,
                  LoadOptionsOf(call));
    DQ_ASSIGN(
        auto verification,
        verify::Verify(consumer, loader, *target,
                       call.Number("--limit").value_or(kListedDifferences)));
    if (!call.Has("--json")) {
      DQ_TRY(PrintVerdicts(verification));
    }
    return verification;
  };

  auto found = verify();
  const bool repair =
      call.Has("--repair") &&
      (found.ok() ? !found->equal() : CallsForInit(found.status()));
  if (repair) {
    if (!found.ok()) {
      Say(MessageOf(found.status()));
    }
    DQ_TRY(Repair(call, client, *target));
    found = verify();
  }
  DQ_TRY(found.status());
  if (call.Has("--json")) {
    DQ_TRY(Print({{"subscription", consumer.subscription()},
                  {"position", Number(found->position)},
                  {"equal", found->equal()},
                  {"repaired", repair},
                  {"sources", Json::Array(found->verdicts, VerdictJson)}}));
  }
  if (found->equal()) {
    return absl::OkStatus();
  }
  return Error(Reason::kMismatch,
               repair ? "the target still differs from the source"
                      : "the target differs from the source; --repair loads a "
                        "new init");
}

}  // namespace

Command VerifyCommand() {
  return {
      .name = "verify",
      .summary = "Bring a target up to date, and compare it with the state",
      .flags = WithTargetFlags(
          {{.name = "--repair",
            .help = "If they differ, replace the target's rows by a new init"},
           {.name = "--limit",
            .value = "N",
            .help = "List this many differing keys of each DataSource "
                    "(default 100)",
            .type = Flag::Type::kNumber},
           JsonFlag()}),
      .examples = {"deltaq verify dwh --into sqlite:dwh.db --as dso",
                   "deltaq verify dwh --into sqlite:dwh.db --as dso --repair"},
      .run = RunVerify};
}

}  // namespace deltaq::cli
