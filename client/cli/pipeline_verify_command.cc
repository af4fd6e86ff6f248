#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/pipeline_context.h"
#include "client/cli/terminal.h"
#include "client/cli/verdicts.h"
#include "client/pipeline/verify.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

using pipeline::TableVerdict;
using Outcome = TableVerdict::Outcome;
using TableVerdicts = std::vector<TableVerdict>;

size_t CountOf(const TableVerdicts& verdicts, Outcome outcome) {
  return std::ranges::count(verdicts, outcome, &TableVerdict::outcome);
}

std::string TableVerdictsText(const TableVerdicts& verdicts) {
  std::string text;
  for (const TableVerdict& verdict : verdicts) {
    const std::string name = verdict.name.ToString();
    if (verdict.rows) {
      text += VerdictText(name, *verdict.rows, verdict.position) + "\n";
    } else {
      const bool differs = verdict.outcome == Outcome::kDiffers;
      text += Printable(fmt::format("{} {}: {}", name,
                                    differs ? "differs" : "is not compared",
                                    verdict.reason)) +
              "\n\n";
    }
  }
  return text + fmt::format("{}: {} equal, {} different, {} not compared\n",
                            Count(verdicts.size(), "table"),
                            CountOf(verdicts, Outcome::kEqual),
                            CountOf(verdicts, Outcome::kDiffers),
                            CountOf(verdicts, Outcome::kNotCompared));
}

Json TableVerdictJson(const TableVerdict& verdict) {
  constexpr std::array kOutcomeNames = {"equal", "differs", "not_compared"};
  Json::Members members = {
      {"name", verdict.name.ToString()},
      {"outcome", kOutcomeNames[static_cast<size_t>(verdict.outcome)]},
      {"reason", verdict.rows ? Json() : Json(verdict.reason)},
      {"position", verdict.rows ? Json(Number(verdict.position)) : Json()}};
  for (const auto& [key, value] :
       VerdictMembers(verdict.rows.value_or(verify::Verdict()))) {
    members.emplace_back(key, verdict.rows ? value : Json());
  }
  return Json::Object(members);
}

absl::Status ConclusionOf(const TableVerdicts& verdicts, bool was_repaired) {
  if (CountOf(verdicts, Outcome::kDiffers) != 0) {
    return Error(Reason::kMismatch,
                 was_repaired ? "the target still differs from the source"
                              : "the target differs from the source; --repair "
                                "copies those tables again");
  }
  return CountOf(verdicts, Outcome::kEqual) == 0
             ? Error(Reason::kUnsupported, "no table could be compared")
             : absl::OkStatus();
}

absl::Status RunPipelineVerify(const Invocation& call) {
  DQ_ASSIGN(pipeline::Context context, PipelineContextOf(call));
  const StopWithDeadline stop(context, EXIT_FAILURE);
  pipeline::VerifyOptions options{.most_differences = DifferenceLimit(call)};
  const auto verify = [&]() -> absl::StatusOr<TableVerdicts> {
    DQ_ASSIGN(auto verdicts, pipeline::VerifyPipeline(context, options));
    if (!call.Has("--json")) {
      DQ_TRY(Print(TableVerdictsText(verdicts)));
    }
    return verdicts;
  };

  auto found = verify();
  const bool is_in_conflict =
      ReasonOf(found.status()) == Reason::kCheckpointConflict ||
      ReasonOf(found.status()) == Reason::kCutOff;
  if (is_in_conflict && !call.Has("--repair")) {
    return Error(Reason::kMismatch,
                 fmt::format("no delta can bring the target up to date, and "
                             "--repair would load it anew: {}",
                             MessageOf(found.status())));
  }
  options.may_reload = call.Has("--repair");
  if (is_in_conflict) {
    found = verify();
  }
  DQ_TRY(found.status());
  std::vector<std::string> repaired;
  // A table that the target has lost may have kept others from being compared.
  for (bool has_more = call.Has("--repair"); has_more;) {
    options.repair.clear();
    for (const TableVerdict& verdict : *found) {
      const std::string name = verdict.name.ToString();
      if (verdict.outcome == Outcome::kDiffers &&
          std::ranges::count(repaired, name) == 0) {
        options.repair.insert(verdict.name);
        repaired.push_back(name);
      }
    }
    has_more = !options.repair.empty();
    if (has_more) {
      Say("repairing " + Count(options.repair.size(), "table"));
      DQ_ASSIGN(*found, verify());
    }
  }
  absl::Status conclusion = ConclusionOf(*found, !repaired.empty());
  if (call.Has("--json")) {
    DQ_TRY(Print({{"pipeline", context.pipeline.name},
                  {"equal", conclusion.ok()},
                  {"reloaded", is_in_conflict},
                  {"repaired", is_in_conflict || !repaired.empty()},
                  {"repaired_tables", Json::ArrayOf(repaired)},
                  {"tables", Json::Array(*found, TableVerdictJson)}}));
  }
  return conclusion;
}

}  // namespace

Command PipelineVerifyCommand() {
  return {.name = "pipeline verify",
          .summary = "Compare the target with the source database itself",
          .flags = {PipelineArgument(),
                    {.name = "--repair",
                     .help = "Copy the tables that differ again, and compare "
                             "once more"},
                    DifferenceLimitFlag("table"),
                    JsonFlag()},
          .examples = {"deltaq pipeline verify erp.toml",
                       "deltaq pipeline verify erp.toml --repair"},
          .run = RunPipelineVerify};
}

}  // namespace deltaq::cli
