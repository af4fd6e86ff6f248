#include <array>

#include "absl/strings/str_split.h"
#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/pipeline_context.h"
#include "client/cli/spelling.h"
#include "client/cli/table.h"
#include "client/cli/terminal.h"
#include "client/pipeline/pipeline_file.h"
#include "client/pipeline/plan.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

using pipeline::FieldChange;
using pipeline::Obstacle;
using pipeline::Plan;
using pipeline::PlannedTable;
using pipeline::TableName;

std::string DestinationText(const PlannedTable& table) {
  return TableName{table.destination.schema, table.destination.table}
      .ToString();
}

std::string FieldChangeText(const FieldChange& change) {
  switch (change.kind) {
    case FieldChange::Kind::kAdd:
      return fmt::format("adds the field {} {}", change.field, change.type);
    case FieldChange::Kind::kRename:
      return fmt::format("renames the field {} to {}", change.was,
                         change.field);
    case FieldChange::Kind::kRetype:
      return fmt::format("changes the field {} from {} to {}", change.field,
                         change.was, change.type);
    case FieldChange::Kind::kDrop:
      break;
  }
  return "drops the field " + change.field;
}

// Returns what the table's row in the overview does not say.
std::vector<std::string> NotesOn(const PlannedTable& table) {
  std::vector<std::string> notes;
  // All fields of a new table are added, which would bury the rest.
  if (table.is_defined) {
    for (const FieldChange& change : table.field_changes) {
      notes.push_back(FieldChangeText(change));
    }
  }
  const TargetKind kind = table.destination.kind;
  if ((kind == TargetKind::kCube || kind == TargetKind::kDsoSum) &&
      !table.key_figures.empty()) {
    notes.push_back(
        fmt::format("adds up {}", fmt::join(table.key_figures, ", ")));
  }
  for (const auto& [column, field] : table.renamed_columns) {
    notes.push_back(fmt::format("the column {} arrives as {}", column, field));
  }
  for (const std::string& column : table.excluded_columns) {
    notes.push_back(fmt::format("the column {} is excluded", column));
  }
  // The source's remarks say which columns it cannot deliver, and why.
  notes.insert(notes.end(), table.remarks.begin(), table.remarks.end());
  return notes;
}

// Returns a titled list, or nothing if `lines` is empty.
std::string Listed(const std::string& title,
                   const std::vector<std::string>& lines) {
  std::string text = lines.empty() ? "" : "\n" + Printable(title) + ":\n";
  for (const std::string& line : lines) {
    text += "  " + Printable(line) + "\n";
  }
  return text;
}

void AddObstacleLines(const std::string& subject, const Obstacle& obstacle,
                      std::vector<std::string>& lines) {
  lines.push_back(fmt::format("{}: {}", subject, obstacle.problem));
  const std::vector<std::string> remedy =
      absl::StrSplit(obstacle.remedy, '\n', absl::SkipEmpty());
  for (const std::string& line : remedy) {
    lines.push_back("    " + line);
  }
}

std::vector<std::string> TableNames(const std::vector<TableName>& tables) {
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (const TableName& table : tables) {
    names.push_back(table.ToString());
  }
  return names;
}

std::string PlanText(const Plan& plan) {
  Table overview(
      {"TABLE", "DATASOURCE", "TARGET", "AS", "KEY", "METHOD", "COPY"});
  std::string notes;
  for (const PlannedTable& table : plan.tables) {
    overview.Add(
        {table.name.ToString(), table.source, DestinationText(table),
         std::string(KindName(table.destination.kind)),
         table.key.empty() ? "none"
                           : fmt::to_string(fmt::join(table.key, ", ")),
         std::string(MethodName(table.method)),
         table.copy_reason.empty() ? "no" : "yes: " + table.copy_reason});
    notes += Listed(table.name.ToString(), NotesOn(table));
  }
  std::vector<std::string> left_out;
  for (const auto& [name, why] : plan.left_out) {
    AddObstacleLines(name.ToString(), why, left_out);
  }
  std::vector<std::string> obstacles;
  for (const auto& [place, obstacle] : plan.obstacles) {
    AddObstacleLines(place, obstacle, obstacles);
  }
  return (overview.empty() ? "" : overview.ToString()) + notes +
         Listed("Left out", left_out) +
         Listed("Dropped in the source, and kept in the target",
                TableNames(plan.dropped)) +
         Listed("No longer selected, and kept in the target",
                TableNames(plan.deselected)) +
         Listed("In the source, a run would", plan.steps) +
         Listed("In the way", obstacles) +
         (obstacles.empty() ? "\nNothing is in the way.\n" : "");
}

Json FieldChangeJson(const FieldChange& change) {
  constexpr std::array kChangeNames = {"add", "rename", "retype", "drop"};
  return Json::Object(
      {{"change", kChangeNames[static_cast<size_t>(change.kind)]},
       {"field", change.field},
       {"type", TextOrNull(change.type)},
       {"was", TextOrNull(change.was)}});
}

Json PlannedTableJson(const PlannedTable& table) {
  return Json::Object(
      {{"name", table.name.ToString()},
       {"source", table.source},
       {"target", DestinationText(table)},
       {"as", KindName(table.destination.kind)},
       {"key", Json::ArrayOf(table.key)},
       {"method", MethodName(table.method)},
       {"copy_reason", TextOrNull(table.copy_reason)},
       {"estimated_rows",
        table.estimated_rows == 0 ? Json() : Json(table.estimated_rows)},
       {"field_changes", Json::Array(table.field_changes, FieldChangeJson)},
       {"key_figures", Json::ArrayOf(table.key_figures)},
       {"renamed_columns", Json::Object({table.renamed_columns.begin(),
                                         table.renamed_columns.end()})},
       {"excluded_columns", Json::ArrayOf(table.excluded_columns)},
       {"absent_columns", Json::ArrayOf(table.absent_columns)},
       {"remarks", Json::ArrayOf(table.remarks)}});
}

Json::Members PlanJson(const std::string& name, const Plan& plan) {
  const auto obstacle_json = [](const char* key, const std::string& subject,
                                const Obstacle& obstacle) {
    return Json::Object({{key, subject},
                         {"problem", obstacle.problem},
                         {"remedy", TextOrNull(obstacle.remedy)}});
  };
  const auto left_out = [&](const auto& entry) {
    return obstacle_json("name", entry.first.ToString(), entry.second);
  };
  const auto obstacle = [&](const auto& entry) {
    return obstacle_json("in", entry.first, entry.second);
  };
  return {{"pipeline", name},
          {"ok", plan.obstacles.empty()},
          {"tables", Json::Array(plan.tables, PlannedTableJson)},
          {"left_out", Json::Array(plan.left_out, left_out)},
          {"dropped", Json::ArrayOf(TableNames(plan.dropped))},
          {"deselected", Json::ArrayOf(TableNames(plan.deselected))},
          {"steps", Json::ArrayOf(plan.steps)},
          {"obstacles", Json::Array(plan.obstacles, obstacle)}};
}

absl::Status RunPipelinePlan(const Invocation& call) {
  DQ_ASSIGN(const pipeline::Context context, PipelineContextOf(call));
  const Plan plan = pipeline::MakePlan(context);
  DQ_TRY(call.Has("--json") ? Print(PlanJson(context.pipeline.name, plan))
                            : Print(PlanText(plan)));
  return plan.obstacles.empty()
             ? absl::OkStatus()
             : Error(Reason::kUnsupported,
                     fmt::format("the pipeline cannot run: it has {}",
                                 Count(plan.obstacles.size(), "obstacle")));
}

}  // namespace

Command PipelinePlanCommand() {
  return {.name = "pipeline plan",
          .summary =
              "Show what a run would do and what is in its way, and "
              "change nothing",
          .flags = {PipelineArgument(), JsonFlag()},
          .examples = {"deltaq pipeline plan erp.toml"},
          .run = RunPipelinePlan};
}

}  // namespace deltaq::cli
