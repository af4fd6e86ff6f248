#include "client/pipeline/polled/inventory.h"

#include <algorithm>

#include "base/try.h"
#include "client/extract/source_dialect.h"
#include "client/extract/window_sql.h"
#include "client/sql/url.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::pipeline::polled {
namespace {

constexpr absl::Duration kGenericDeltaSnapshots = absl::Hours(1);
// In SQLite, a few rare kinds of write fire no trigger and leave no trace.
constexpr absl::Duration kSqliteSnapshots = absl::Hours(24);

bool HasColumn(const SourceTable& table, const std::string& name) {
  return std::ranges::count(table.columns, name, &SourceColumn::name) > 0;
}

std::string ShapeOf(const CatalogTable& table) {
  std::string shape = table.version;
  for (const SourceColumn& column : table.source.columns) {
    shape += fmt::format("\n{}\t{}\t{}\t{}", column.id, column.name,
                         column.type, column.key);
  }
  for (const EnumMemo& type : table.source.enums) {
    shape += fmt::format("\n{}", fmt::join(type.labels(), "\t"));
  }
  return extract::ShortHash(shape);
}

// Gives one table its key and its method, as the file and the source allow.
class MethodChoice {
 public:
  MethodChoice(const Pipeline& pipeline, sql::Connection& database,
               CatalogTable& table, std::vector<Obstacle>& obstacles)
      : pipeline_(pipeline),
        settings_(pipeline.SettingsOf(table.source.name)),
        database_(database),
        table_(table),
        source_(table.source),
        obstacles_(obstacles) {}

  absl::Status Make() {
    ReplaceKey();
    source_.method = Method::kSnapshot;
    const Method wanted = settings_.method.value_or(
        settings_.generic_delta ? Method::kGenericDelta : pipeline_.method);
    if (wanted == Method::kGenericDelta) {
      return ChooseGenericDelta();
    }
    if (wanted != Method::kSnapshot) {
      ChooseChangePointers(/*is_forced=*/wanted == Method::kChangePointers);
    }
    return absl::OkStatus();
  }

 private:
  bool HasKey() const {
    return std::ranges::any_of(source_.columns, &SourceColumn::key);
  }

  bool IsExcluded(const std::string& column) const {
    return std::ranges::count(settings_.exclude_columns, column) > 0;
  }

  void Refuse(std::string_view what, const Obstacle& why) {
    obstacles_.push_back(
        {fmt::format("{} cannot have {}, because {}", source_.name.ToString(),
                     what, why.problem),
         why.remedy});
  }

  void ReplaceKey() {
    for (const std::string& name : settings_.key) {
      if (!HasColumn(source_, name)) {
        Refuse("the key that the file names",
               {fmt::format("it has no column {}", name)});
      }
    }
    for (SourceColumn& column : source_.columns) {
      if (!settings_.key.empty()) {
        column.key = std::ranges::count(settings_.key, column.name) > 0;
      }
      // The triggers would copy it into the notes.
      if (column.key && IsExcluded(column.name)) {
        Refuse(fmt::format("{} in exclude_columns", column.name),
               {"that is part of its key", "exclude the table instead"});
      }
    }
  }

  Obstacle MissingKey() const {
    return {"it has no key",
            fmt::format("name its unique columns with key = [...] under "
                        "[tables.\"{}\"]",
                        source_.name.ToString())};
  }

  void ChooseChangePointers(bool is_forced) {
    const bool has_triggers =
        extract::SourceDialect::Of(database_).triggers() != nullptr;
    std::optional<Obstacle> why_not = table_.without_triggers;
    if (!has_triggers) {
      why_not = {"those work only in SQLite and PostgreSQL",
                 "set method = \"poll\""};
    } else if (!HasKey()) {
      why_not = MissingKey();
      // A method for all tables is not meant for those that cannot have it.
      is_forced = is_forced && settings_.method;
    }
    if (!why_not) {
      source_.method = Method::kChangePointers;
    } else if (is_forced) {
      Refuse("change pointers", *why_not);
    } else if (has_triggers && HasKey()) {
      source_.remarks.push_back(fmt::format(
          "every run reads it whole, because {}{}{}", why_not->problem,
          why_not->remedy.empty() ? "" : ". To give it change pointers: ",
          why_not->remedy));
    }
  }

  absl::StatusOr<std::optional<Obstacle>> WhyNoGenericDelta() {
    if (!settings_.generic_delta) {
      return Obstacle{"the file names no column for it",
                      fmt::format("add [tables.\"{}\".generic_delta]",
                                  source_.name.ToString())};
    }
    const extract::GenericDelta& delta = *settings_.generic_delta;
    if (!HasColumn(source_, delta.field)) {
      return Obstacle{fmt::format("it has no column {}", delta.field)};
    }
    if (IsExcluded(delta.field)) {
      return Obstacle{fmt::format("its column {} is excluded", delta.field)};
    }
    if (!HasKey()) {
      return MissingKey();
    }
    if (delta.allow_lag || delta.type == extract::GenericDelta::Type::kNumber) {
      return std::nullopt;
    }
    return FindLag();
  }

  absl::StatusOr<std::optional<Obstacle>> FindLag() {
    DQ_TRY(database_
               .Fetch(fmt::format("SELECT 1 FROM {} r WHERE 1 = 0",
                                  source_.expression))
               .status());
    const absl::Status current = extract::CheckDataIsCurrent(database_);
    if (ReasonOf(current) == Reason::kUnsupported) {
      return Obstacle{std::string(MessageOf(current))};
    }
    DQ_TRY(current);
    return std::nullopt;
  }

  absl::Status ChooseGenericDelta() {
    DQ_ASSIGN(const std::optional<Obstacle> why_not, WhyNoGenericDelta());
    if (why_not) {
      Refuse("a generic delta", *why_not);
      return absl::OkStatus();
    }
    source_.method = Method::kGenericDelta;
    source_.remarks.push_back(fmt::format(
        "its generic delta does not see deletions, changes that leave {} empty "
        "or as it was, and commits that are later than its overlap. A snapshot "
        "every {} finds them",
        settings_.generic_delta->field,
        absl::FormatDuration(SnapshotInterval(pipeline_, source_))));
    return absl::OkStatus();
  }

  const Pipeline& pipeline_;
  const TableSettings& settings_;
  sql::Connection& database_;
  CatalogTable& table_;
  SourceTable& source_;
  std::vector<Obstacle>& obstacles_;
};

void DescribeSteps(Inventory& inventory) {
  std::vector<std::string> tables;
  for (const auto& [name, notes] : inventory.notes) {
    if (!notes->is_installed()) {
      tables.push_back(name.ToString());
    }
  }
  std::vector<std::string>& steps = inventory.report.steps;
  if (!tables.empty()) {
    steps.push_back(fmt::format(
        "create triggers on {}, and tables for their notes whose names start "
        "with deltaq_",
        tables.size() > 5 ? fmt::format("{} tables", tables.size())
                          : fmt::to_string(fmt::join(tables, ", "))));
  }
  for (const std::string& prefix : inventory.stale_prefixes) {
    steps.push_back(fmt::format("drop the table {} and its triggers", prefix));
  }
}

}  // namespace

bool Inventory::needs_trigger_changes() const {
  return !stale_prefixes.empty() ||
         std::ranges::any_of(notes, [](const auto& entry) {
           return !entry.second->is_installed();
         });
}

absl::StatusOr<Inventory> TakeInventory(const Context& context,
                                        sql::Connection& database,
                                        Catalog& catalog, const Tables& known) {
  DQ_ASSIGN(Listing listing, catalog.List(known));
  Inventory inventory{.report = {.left_out = std::move(listing.left_out),
                                 .obstacles = std::move(listing.obstacles)}};
  SourceReport& report = inventory.report;
  DQ_ASSIGN(inventory.stale_prefixes, ListNotePrefixes(database, context));
  for (CatalogTable& table : listing.tables) {
    DQ_TRY(MethodChoice(context.pipeline, database, table, report.obstacles)
               .Make());
    table.source.shape = ShapeOf(table);
    if (table.source.method == Method::kChangePointers) {
      std::unique_ptr<TableNotes>& notes = inventory.notes[table.source.name];
      DQ_ASSIGN(notes, TableNotes::Find(database, context, table));
      std::erase(inventory.stale_prefixes, notes->watch().prefix);
    }
    report.tables.push_back(std::move(table.source));
  }
  DescribeSteps(inventory);
  return inventory;
}

absl::Duration SnapshotInterval(const Pipeline& pipeline,
                                const SourceTable& table) {
  const absl::Duration usual =
      table.method == Method::kGenericDelta  ? kGenericDeltaSnapshots
      : sql::SqlitePath(pipeline.source_url) ? kSqliteSnapshots
                                             : absl::InfiniteDuration();
  return pipeline.SettingsOf(table.name).snapshot_every.value_or(usual);
}

}  // namespace deltaq::pipeline::polled
