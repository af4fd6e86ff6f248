#include "client/pipeline/definitions.h"

#include <algorithm>
#include <set>

#include "base/try.h"
#include "client/pipeline/names.h"
#include "client/pipeline/obstacles.h"
#include "client/pipeline/proposal.h"
#include "client/pipeline/target_obstacles.h"
#include "deltaq/admin.h"
#include "deltaq/consumer.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::pipeline {
namespace {

std::set<TableName> NamesIn(const SourceReport& report) {
  std::set<TableName> names;
  for (const SourceTable& source : report.tables) {
    names.insert(source.name);
  }
  return names;
}

// Returns what becomes of a table that the source does not offer.
TableMemo::Status StatusWhenAbsent(const Pipeline& pipeline,
                                   const Table& table) {
  // A DataSource that awaits its copy would hold up the subscription for ever.
  const bool can_stay = table.memo.copy_reason().empty() &&
                        table.memo.status() != TableMemo::STATUS_REMOVED;
  return can_stay && pipeline.Includes(table.name())
             ? TableMemo::STATUS_GONE
             : TableMemo::STATUS_REMOVED;
}

// Keeps each former label behind the label that it followed.
void MergeEnums(const std::vector<EnumMemo>& present, TableMemo& memo) {
  for (const EnumMemo& type : present) {
    const auto known =
        std::ranges::find_if(*memo.mutable_enums(), [&](const EnumMemo& each) {
          return each.schema() == type.schema() && each.name() == type.name();
        });
    if (known == memo.mutable_enums()->end()) {
      *memo.add_enums() = type;
      continue;
    }
    std::vector<std::string> labels(type.labels().begin(), type.labels().end());
    auto place = labels.begin();
    for (const std::string& label : known->labels()) {
      const auto found = std::ranges::find(labels, label);
      place = 1 + (found != labels.end() ? found : labels.insert(place, label));
    }
    known->mutable_labels()->Assign(labels.begin(), labels.end());
  }
}

void SetDestination(const Pipeline& pipeline, Table& table) {
  const load::Destination destination = DestinationFor(pipeline, table.name());
  TableMemo& memo = table.memo;
  if (!memo.kind().empty() && (memo.kind() != KindName(destination.kind) ||
                               memo.target_schema() != destination.schema ||
                               memo.target_table() != destination.table)) {
    memo.set_needs_reload(true);
  }
  memo.set_kind(std::string(KindName(destination.kind)));
  memo.set_target_schema(destination.schema);
  memo.set_target_table(destination.table);
}

// Another subscription may have kept the DataSource when the pipeline was
// removed. Its fields decide which ones a proposal must drop.
absl::Status FetchLeftDefinition(const Producer& producer, Table& table) {
  auto described = producer.Describe(table.memo.source());
  if (described.ok()) {
    table.definition = std::move(described->definition);
  }
  return ReasonOf(described.status()) == Reason::kUnknownSource
             ? absl::OkStatus()
             : described.status();
}

// A table that appears while the pipeline runs has not been checked at its
// start. If the target refused it, no other table would be loaded either.
absl::Status CheckPlacesOfLateTables(Turn& turn, const SourceReport& report) {
  const auto is_known = [&](const SourceTable& source) {
    return turn.tables().contains(source.name);
  };
  if (turn.tables().empty() || std::ranges::all_of(report.tables, is_known)) {
    return absl::OkStatus();
  }
  Memory memory{.exists = true, .tables = turn.tables()};
  DQ_ASSIGN(memory.sources, FetchSources(turn.context()));
  DQ_ASSIGN(const std::vector<Obstacle> obstacles,
            FindObstaclesToCopies(turn.context(), /*source_database=*/nullptr,
                                  memory, report));
  return RefuseObstacles(obstacles);
}

// Notes in the memos what is about to happen, so that a kill loses none of it.
absl::StatusOr<std::vector<DueCopy>> AnnounceCopies(Turn& turn,
                                                    const SourceReport& report,
                                                    Progress& progress) {
  const Pipeline& pipeline = turn.context().pipeline;
  DQ_ASSIGN(const auto on_server, FetchSources(turn.context()));
  const auto sources = NameSources(pipeline, turn.tables(), report, on_server);
  std::vector<DueCopy> copies;
  for (const SourceTable& source : report.tables) {
    std::string reason = WhyTableNeedsCopy(pipeline, turn.tables(), source);
    if (reason.empty()) {
      continue;
    }
    Table& table = turn.tables()[source.name];
    TableMemo& memo = table.memo;
    if (memo.source().empty()) {
      memo.set_schema(source.name.schema);
      memo.set_table(source.name.table);
      memo.set_source(sources.at(source.name));
      DQ_TRY(FetchLeftDefinition(turn.producer(), table));
    }
    memo.set_status(TableMemo::STATUS_FOLLOWED);
    memo.set_copy_reason(std::move(reason));
    SetDestination(pipeline, table);
    MergeEnums(source.enums, memo);
    progress.tables.push_back(&table);
    copies.push_back({&table, &source});
  }
  return copies;
}

absl::Status ApplyProposal(Turn& turn, TableProposal proposal,
                           const DueCopy& copy) {
  const Context& context = turn.context();
  const absl::Status applied =
      Admin(context.client)
          .ApplySource(proposal.definition,
                       {.drop_fields = std::move(proposal.dropped_fields),
                        .allow_refill = true,
                        .await_snapshot = true})
          .status();
  if (ReasonOf(applied) == Reason::kLimitExceeded) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("{} cannot be carried: {}",
                             copy.source->name.ToString(), MessageOf(applied)));
  }
  DQ_TRY(applied);
  Table& table = *copy.table;
  table.schema = std::make_shared<const Schema>(proposal.definition.fields);
  table.definition = std::move(proposal.definition);
  TableMemo& memo = table.memo;
  memo.mutable_columns()->Assign(proposal.columns.begin(),
                                 proposal.columns.end());
  memo.mutable_excluded_columns()->Assign(proposal.excluded_columns.begin(),
                                          proposal.excluded_columns.end());
  memo.set_shape(copy.source->shape);
  memo.set_identity(copy.source->identity);
  memo.set_settings(HashOfSettings(context.pipeline, table.name()));
  return absl::OkStatus();
}

absl::Status UpdateSubscription(Turn& turn) {
  Subscription subscription{.name = turn.context().pipeline.name};
  for (const auto& [name, table] : turn.tables()) {
    if (table.schema && table.memo.status() != TableMemo::STATUS_REMOVED) {
      const std::optional<TargetKind> kind = ParseKind(table.memo.kind());
      const bool overwrites =
          kind == TargetKind::kDso || kind == TargetKind::kHistory;
      subscription.sources.push_back(
          {.source = table.memo.source(),
           .images = overwrites ? ImageForm::kAfter : ImageForm::kFull});
    }
  }
  if (subscription.sources.empty()) {
    return absl::OkStatus();
  }
  turn.on_layout(turn.tables());
  const Admin admin(turn.context().client);
  const absl::Status altered = admin.AlterSubscription(subscription).status();
  return ReasonOf(altered) == Reason::kUnknownSubscription
             ? admin.CreateSubscription(subscription).status()
             : altered;
}

absl::Status ReloadMovedTables(Turn& turn, const std::vector<DueCopy>& copies) {
  std::vector<std::string> sources;
  for (const DueCopy& copy : copies) {
    if (copy.table->memo.needs_reload()) {
      sources.push_back(copy.table->memo.source());
    }
  }
  const Consumer consumer(turn.context().client, turn.context().pipeline.name);
  const absl::Status status =
      sources.empty() ? absl::OkStatus() : consumer.Reload(sources);
  return ReasonOf(status) == Reason::kNeedsInit ? absl::OkStatus() : status;
}

}  // namespace

std::string WhyTableNeedsCopy(const Pipeline& pipeline, const Tables& known,
                              const SourceTable& source) {
  const auto found = known.find(source.name);
  if (found == known.end()) {
    return "it is new to the pipeline";
  }
  const TableMemo& memo = found->second.memo;
  if (!found->second.is_followed()) {
    return "it is back in the pipeline";
  }
  if (!memo.copy_reason().empty()) {
    return memo.copy_reason();
  }
  if (memo.settings() != HashOfSettings(pipeline, source.name)) {
    return "its settings have changed";
  }
  return memo.shape() == source.shape ? "" : "it was altered";
}

std::map<TableName, std::string> NameSources(
    const Pipeline& pipeline, const Tables& known, const SourceReport& report,
    const std::vector<v1::SourceStatus>& on_server) {
  std::set<std::string> taken;
  std::map<std::string, std::string> source_by_description;
  for (const auto& [name, table] : known) {
    taken.insert(text::Fold(table.memo.source()));
  }
  for (const v1::SourceStatus& status : on_server) {
    if (taken.insert(text::Fold(status.source().name())).second) {
      source_by_description[status.source().description()] =
          status.source().name();
    }
  }
  std::map<TableName, std::string> sources;
  for (const SourceTable& source : report.tables) {
    std::string& name = sources[source.name];
    if (const auto table = known.find(source.name); table != known.end()) {
      name = table->second.memo.source();
    } else if (auto left = source_by_description.extract(
                   SourceDescriptionFor(pipeline, source.name))) {
      name = std::move(left.mapped());
    } else {
      name = SourceNameFor(pipeline, source.name, [&](const std::string& each) {
        return !taken.insert(text::Fold(each)).second;
      });
    }
  }
  return sources;
}

bool NeedsDefining(const Pipeline& pipeline, const Tables& known,
                   const SourceReport& report) {
  const std::set<TableName> offered = NamesIn(report);
  return std::ranges::any_of(
             report.tables,
             [&](const SourceTable& source) {
               return !WhyTableNeedsCopy(pipeline, known, source).empty();
             }) ||
         std::ranges::any_of(known, [&](const auto& entry) {
           return !offered.contains(entry.first) &&
                  StatusWhenAbsent(pipeline, entry.second) !=
                      entry.second.memo.status();
         });
}

absl::StatusOr<std::vector<DueCopy>> DefineTables(Turn& turn,
                                                  sql::Connection* database,
                                                  const SourceReport& report) {
  const Pipeline& pipeline = turn.context().pipeline;
  DQ_TRY(RefuseObstacles(FindEscapingColumns(pipeline, turn.tables(), report)));
  DQ_TRY(CheckPlacesOfLateTables(turn, report));
  Progress progress;
  DQ_ASSIGN(std::vector<DueCopy> copies,
            AnnounceCopies(turn, report, progress));
  const std::set<TableName> offered = NamesIn(report);
  for (auto& [name, table] : turn.tables()) {
    const TableMemo::Status status = StatusWhenAbsent(pipeline, table);
    if (!offered.contains(name) && status != table.memo.status()) {
      table.memo.set_status(status);
      progress.tables.push_back(&table);
    }
  }
  // A mistake in the file must show before any subscription is held up.
  std::vector<TableProposal> proposals;
  for (const DueCopy& copy : copies) {
    DQ_TRY(turn.Check());
    DQ_ASSIGN(proposals.emplace_back(),
              ProposeTable(pipeline, database, *copy.source, *copy.table));
  }
  DQ_TRY(turn.Save(progress));
  for (size_t i = 0; i < copies.size(); ++i) {
    DQ_TRY(turn.Check());
    DQ_TRY(ApplyProposal(turn, std::move(proposals[i]), copies[i]));
  }
  DQ_TRY(UpdateSubscription(turn));
  DQ_TRY(ReloadMovedTables(turn, copies));
  return copies;
}

void MarkCopied(Table& table) {
  table.memo.clear_copy_reason();
  table.memo.clear_has_misfit();
  table.memo.clear_needs_reload();
}

absl::Status TidyDefinitions(Turn& turn) {
  const Context& context = turn.context();
  const Admin admin(context.client);
  DQ_TRY(UpdateSubscription(turn));
  Progress progress;
  for (auto& [name, table] : turn.tables()) {
    if (table.memo.status() == TableMemo::STATUS_REMOVED) {
      const absl::Status deleted = admin.DeleteSource(table.memo.source());
      if (deleted.ok() || ReasonOf(deleted) == Reason::kUnknownSource) {
        progress.forgotten.push_back(table.memo.source());
      }
    } else if (table.schema &&
               table.definition.retention != context.pipeline.retention) {
      table.definition.retention = context.pipeline.retention;
      DQ_TRY(admin.ApplySource(table.definition).status());
    }
  }
  if (progress.forgotten.empty()) {
    return absl::OkStatus();
  }
  std::erase_if(turn.tables(), [&](const auto& entry) {
    return std::ranges::count(progress.forgotten, entry.second.memo.source()) !=
           0;
  });
  return turn.Save(progress);
}

std::string ReportTables(Turn& turn, const SourceReport& report) {
  const Context& context = turn.context();
  for (const SourceTable& source : report.tables) {
    for (const std::string& remark : source.remarks) {
      context.NoticeOnce(
          fmt::format("warning: {}: {}", source.name.ToString(), remark));
    }
  }
  for (const auto& [name, why] : report.left_out) {
    context.NoticeOnce(
        fmt::format("warning: {} is left out, because {}{}{}{}",
                    name.ToString(), why.problem,
                    turn.tables().contains(name)
                        ? ". Its rows in the target no longer follow the source"
                        : "",
                    why.remedy.empty() ? "" : ". To admit it: ", why.remedy));
  }
  std::vector<std::string> dropped;
  std::map<const Table*, std::string> frozen;
  for (const auto& [name, table] : turn.tables()) {
    if (const auto why = report.left_out.find(name);
        why != report.left_out.end()) {
      frozen[&table] = why->second.problem;
    }
    if (!table.is_followed() && context.pipeline.Includes(name) &&
        !report.left_out.contains(name)) {
      dropped.push_back(name.ToString());
      frozen[&table] = "it was dropped or renamed there";
      context.NoticeOnce(
          fmt::format("warning: {} was dropped or renamed in the source. Its "
                      "rows stay in the target",
                      dropped.back()));
    }
  }
  context.vital_signs->SetFrozen(frozen);
  std::string counts =
      fmt::format("{} {}", report.tables.size(),
                  report.tables.size() == 1 ? "table" : "tables");
  if (!report.left_out.empty()) {
    counts += fmt::format(", {} left out", report.left_out.size());
  }
  if (!dropped.empty()) {
    counts += fmt::format(", dropped: {}", fmt::join(dropped, ", "));
  }
  return counts;
}

}  // namespace deltaq::pipeline
