#include "client/pipeline/plan.h"

#include <algorithm>

#include "base/try.h"
#include "client/pipeline/definitions.h"
#include "client/pipeline/names.h"
#include "client/pipeline/obstacles.h"
#include "client/pipeline/proposal.h"
#include "client/pipeline/run.h"
#include "client/pipeline/target_obstacles.h"
#include "client/sql/sqlite_numbers.h"
#include "client/sql/url.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

std::string TypeText(const Field& field) {
  const size_t colon = field.native_type.find(':');
  return colon == std::string::npos
             ? field.type.ToString()
             : fmt::format("{} ({})", field.type.ToString(),
                           field.native_type.substr(colon + 1));
}

std::vector<FieldChange> ChangesOf(const DataSource& present,
                                   const TableProposal& proposal) {
  using enum FieldChange::Kind;
  std::vector<FieldChange> changes;
  for (const Field& field : proposal.definition.fields) {
    const std::string type = TypeText(field);
    const auto former = std::ranges::find(
        present.fields,
        field.renamed_from.empty() ? field.name : field.renamed_from,
        &Field::name);
    if (former == present.fields.end()) {
      changes.push_back({kAdd, field.name, "", type});
      continue;
    }
    if (former->name != field.name) {
      changes.push_back({kRename, field.name, former->name, type});
    }
    if (TypeText(*former) != type) {
      changes.push_back({kRetype, field.name, TypeText(*former), type});
    }
  }
  for (const std::string& field : proposal.dropped_fields) {
    changes.push_back({kDrop, field});
  }
  return changes;
}

// Fills in what the table's DataSource would say after a run.
void DescribeFields(const Pipeline& pipeline, const SourceTable& source,
                    const TableProposal& proposal, PlannedTable& planned) {
  for (const SourceColumn& column : source.columns) {
    const auto carried =
        std::ranges::find(proposal.columns, column.name, &ColumnMemo::name);
    if (carried == proposal.columns.end()) {
      planned.excluded_columns.push_back(column.name);
    } else if (carried->field() != column.name) {
      planned.renamed_columns[column.name] = carried->field();
    }
  }
  for (const Field& field : proposal.definition.fields) {
    if (field.key_figure) {
      planned.key_figures.push_back(field.name);
    }
    if (sql::SqlitePath(pipeline.target_url) &&
        sql::IsTextInSqlite(field.type)) {
      planned.remarks.push_back(fmt::format(
          "{} has more digits than SQLite's numbers, so the target stores it "
          "as text. Use CAST to sort or compare it there",
          field.name));
    }
  }
  if (planned.destination.kind == TargetKind::kCube &&
      planned.key_figures.empty()) {
    planned.remarks.emplace_back(
        "it has no key figure, so its cube adds up nothing. Name one with "
        "key_figures");
  }
}

class Planner {
 public:
  explicit Planner(const Context& context)
      : context_(context), pipeline_(context.pipeline) {}

  Plan Make() {
    absl::StatusOr<Memory> memory = FetchMemory(context_);
    if (memory.ok()) {
      memory_ = *std::move(memory);
    } else {
      NoteError("server", memory.status());
    }
    const auto in_name = FindNameObstacles(context_, memory_);
    NoteError("server", in_name.status());
    Note("file", in_name.value_or(std::vector<Obstacle>()));
    NoteError("source", PlanSource());
    return std::move(plan_);
  }

 private:
  void Note(const std::string& place, const std::vector<Obstacle>& obstacles) {
    for (const Obstacle& obstacle : obstacles) {
      plan_.obstacles.emplace(place, obstacle);
    }
  }

  void NoteError(const std::string& place, const absl::Status& status) {
    if (!status.ok()) {
      Note(place, {{std::string(MessageOf(status))}});
    }
  }

  absl::Status PlanSource() {
    const Tables& known = memory_.tables;
    DQ_ASSIGN(const std::unique_ptr<Source> source, OpenSource(context_));
    DQ_ASSIGN(const SourceReport report,
              source->Inspect(memory_.position, known));
    plan_.left_out = report.left_out;
    plan_.steps = report.steps;
    Note("source", report.obstacles);
    Note("file", FindFileObstacles(pipeline_, known, report));
    const std::map<TableName, std::string> sources =
        NameSources(pipeline_, known, report, memory_.sources);
    for (const SourceTable& table : report.tables) {
      plan_.tables.push_back(
          PlanTable(source->database(), table, sources.at(table.name)));
    }
    for (const auto& [name, table] : known) {
      if (!pipeline_.Includes(name)) {
        plan_.deselected.push_back(name);
      } else if (!sources.contains(name) && !report.left_out.contains(name)) {
        plan_.dropped.push_back(name);
      }
    }
    const auto in_target = FindTargetObstacles(context_, source->database(),
                                               known, report, sources);
    NoteError("target", in_target.status());
    Note("target", in_target.value_or(std::vector<Obstacle>()));
    return absl::OkStatus();
  }

  PlannedTable PlanTable(sql::Connection* database, const SourceTable& source,
                         const std::string& source_name) {
    const auto found = memory_.tables.find(source.name);
    Table known = found == memory_.tables.end() ? Table() : found->second;
    known.memo.set_source(source_name);
    PlannedTable planned{
        .name = source.name,
        .source = source_name,
        .destination = DestinationFor(pipeline_, source.name),
        .method = source.method,
        .copy_reason = WhyTableNeedsCopy(pipeline_, memory_.tables, source),
        .estimated_rows = source.estimated_rows,
        .is_defined = known.schema != nullptr,
        .absent_columns = source.absent_columns,
        .remarks = source.remarks};
    if (planned.destination.schema.empty()) {
      planned.destination.schema = pipeline_.target_schema;
    }
    for (const SourceColumn& column : source.columns) {
      if (column.key) {
        planned.key.push_back(column.name);
      }
    }
    if (planned.copy_reason.empty()) {
      const auto& columns = known.memo.columns();
      DescribeFields(pipeline_, source,
                     {.definition = known.definition,
                      .columns = {columns.begin(), columns.end()}},
                     planned);
      return planned;
    }
    // FindFileObstacles has reported a mistake in its settings.
    if (!CheckSettings(pipeline_, source, known).ok()) {
      return planned;
    }
    const auto proposal = ProposeTable(pipeline_, database, source, known);
    if (proposal.ok()) {
      DescribeFields(pipeline_, source, *proposal, planned);
      planned.field_changes = ChangesOf(known.definition, *proposal);
    } else {
      Note("source",
           {{fmt::format("{} cannot be carried: {}", source.name.ToString(),
                         MessageOf(proposal.status()))}});
    }
    return planned;
  }

  const Context& context_;
  const Pipeline& pipeline_;
  Memory memory_;
  Plan plan_;
};

}  // namespace

Plan MakePlan(const Context& context) { return Planner(context).Make(); }

}  // namespace deltaq::pipeline
