#include "client/pipeline/proposal.h"

#include <algorithm>
#include <set>

#include "base/try.h"
#include "client/definitions/infer_database.h"
#include "client/extract/source_dialect.h"
#include "client/extract/triggers.h"
#include "client/pipeline/column_history.h"
#include "client/pipeline/names.h"
#include "client/sql/url.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"

namespace deltaq::pipeline {
namespace {

using Kind = FieldType::Kind;

bool Lists(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

class TableProposer {
 public:
  TableProposer(const Pipeline& pipeline, const SourceTable& source,
                const Table& known)
      : pipeline_(pipeline),
        settings_(pipeline.SettingsOf(source.name)),
        source_(source),
        known_(known) {}

  absl::Status ApplySettings() {
    DQ_TRY(ChooseColumns());
    DQ_TRY(CheckNamedColumns("text_columns", settings_.text_columns));
    DQ_TRY(CheckNamedColumns("key_figures", settings_.key_figures.value_or(
                                                std::vector<std::string>())));
    return absl::OkStatus();
  }

  absl::StatusOr<TableProposal> Propose(sql::Connection* database) {
    DQ_TRY(ApplySettings());
    DQ_ASSIGN(const auto seen,
              database != nullptr ? Survey(*database) : TakeDeclaredTypes());
    const std::vector<std::string> names =
        FieldNamesFor(columns_, predecessors_);
    DataSource& definition = proposal_.definition;
    definition = {.name = known_.memo.source(),
                  .description = SourceDescriptionFor(pipeline_, source_.name),
                  .process = "AIMD",
                  .keep_state = true,
                  .retention = pipeline_.retention,
                  .on_repeated_key = OnRepeatedKey::kRefuse};
    for (size_t i = 0; i < columns_.size(); ++i) {
      definition.fields.push_back(
          FieldFor(columns_[i], predecessors_[i], names[i], seen[i]));
      DQ_TRY(CheckStaysKeyFigure(columns_[i], predecessors_[i],
                                 definition.fields.back()));
      proposal_.columns.push_back(MemoOf(columns_[i], names[i]));
    }
    if (std::ranges::none_of(columns_, &SourceColumn::key)) {
      definition.fields.push_back({.name = std::string(kRowHashField),
                                   .type = {Kind::kText, 32},
                                   .key = true});
      definition.fields.push_back({.name = std::string(kCopyNumberField),
                                   .type = {Kind::kInt},
                                   .key = true});
    }
    FindDroppedFields();
    DQ_ASSIGN(definition, CheckDefinition(std::move(definition)));
    return std::move(proposal_);
  }

 private:
  TargetKind kind() const { return settings_.kind.value_or(pipeline_.kind); }
  bool sums_key_figures() const {
    return kind() == TargetKind::kCube || kind() == TargetKind::kDsoSum;
  }
  bool MayBeSummed(const SourceColumn& column) const {
    return settings_.key_figures ? Lists(*settings_.key_figures, column.name)
                                 : sums_key_figures();
  }

  static ColumnMemo MemoOf(const SourceColumn& column,
                           const std::string& field) {
    ColumnMemo memo;
    memo.set_id(column.id);
    memo.set_name(column.name);
    memo.set_type(column.type);
    memo.set_field(field);
    return memo;
  }

  absl::Status BadSetting(std::string_view key, const std::string& column,
                          std::string_view problem) const {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} of {} names {}, which {}", key,
                             source_.name.ToString(), column, problem));
  }

  absl::Status CheckNamedColumns(std::string_view key,
                                 const std::vector<std::string>& names) const {
    for (const std::string& name : names) {
      if (std::ranges::count(source_.columns, name, &SourceColumn::name) == 0 &&
          !Lists(source_.absent_columns, name)) {
        return BadSetting(key, name, "is not one of its columns");
      }
    }
    return absl::OkStatus();
  }

  // An excluded column may be dropped, and never arrives under a new name. A
  // name that never was a column is an error, or a typing mistake would let the
  // column through.
  absl::Status ChooseColumns() {
    std::vector<std::string> never_seen = settings_.exclude_columns;
    std::set<std::string> still_excluded;
    std::vector<std::string> vanished;
    for (ColumnMemo memo : known_.memo.excluded_columns()) {
      if (!Lists(settings_.exclude_columns, memo.name())) {
        continue;
      }
      std::erase(never_seen, memo.name());
      const SourceColumn* column = FindSuccessor(known_.memo, memo, source_);
      if (column != nullptr) {
        still_excluded.insert(column->name);
      } else if (!memo.present_name().empty()) {
        vanished.push_back(memo.name());
      }
      memo.set_id(column != nullptr ? column->id : 0);
      memo.set_present_name(column != nullptr ? column->name : "");
      proposal_.excluded_columns.push_back(std::move(memo));
    }
    DQ_TRY(CheckNamedColumns("exclude_columns", never_seen));
    for (const SourceColumn& column : source_.columns) {
      const bool was_excluded = still_excluded.contains(column.name);
      if (!was_excluded && !Lists(settings_.exclude_columns, column.name)) {
        columns_.push_back(column);
      } else if (column.key) {
        return BadSetting("exclude_columns", column.name,
                          "is part of its key; exclude the table instead");
      } else if (!was_excluded) {
        proposal_.excluded_columns.push_back(MemoOf(column, ""));
        proposal_.excluded_columns.back().set_present_name(column.name);
      }
    }
    predecessors_ = FindPredecessors(known_.memo, source_, columns_);
    if (RevealsRenames(known_.memo, source_)) {
      return absl::OkStatus();
    }
    DQ_TRY(RefuseRenamedExclusion(vanished));
    if (!KeepsPast(kind())) {
      GuessRenames(known_.memo, columns_, predecessors_);
    }
    return absl::OkStatus();
  }

  // `vanished` has the excluded columns that the table no longer has.
  absl::Status RefuseRenamedExclusion(
      const std::vector<std::string>& vanished) const {
    std::vector<std::string> new_columns;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (predecessors_[i] == nullptr) {
        new_columns.push_back(columns_[i].name);
      }
    }
    if (vanished.empty() || new_columns.empty()) {
      return absl::OkStatus();
    }
    return BadSetting(
        "exclude_columns", vanished.front(),
        fmt::format("is gone, and may now be called {}. Put its new name in "
                    "its place, or remove it if it was dropped",
                    fmt::join(new_columns, " or ")));
  }

  absl::StatusOr<std::vector<definitions::SeenColumn>> Survey(
      sql::Connection& database) const {
    const auto& dialect = extract::SourceDialect::Of(database);
    definitions::ColumnsToSurvey wanted{
        .relation = {.name = source_.name.ToString(),
                     .expression = source_.expression},
        .reads_values = known_.memo.has_misfit() || !dialect.enforces_types(),
        .is_strict = true};
    // The source's own numbers are floats. As text they would sort wrongly.
    const bool is_sqlite_to_sqlite = sql::SqlitePath(pipeline_.source_url) &&
                                     sql::SqlitePath(pipeline_.target_url);
    for (const SourceColumn& column : columns_) {
      wanted.relation.columns.push_back(
          dialect.ColumnOf(column.name, column.type));
      wanted.catalog_types.push_back(column.type);
      if (column.key) {
        wanted.key.push_back(column.name);
      } else if (is_sqlite_to_sqlite && !MayBeSummed(column)) {
        wanted.floats_if_long.push_back(column.name);
      }
    }
    return definitions::SurveyColumns(database, wanted);
  }

  absl::StatusOr<std::vector<definitions::SeenColumn>> TakeDeclaredTypes()
      const {
    std::vector<definitions::SeenColumn> seen;
    for (const SourceColumn& column : columns_) {
      DQ_ASSIGN(const FieldType type, FieldType::Parse(column.type));
      seen.push_back({.title = column.name,
                      .declared = type,
                      .declared_key_figure = column.key_figure});
    }
    return seen;
  }

  const Field* PresentField(const std::string& name) const {
    const std::vector<Field>& fields = known_.definition.fields;
    const auto field = std::ranges::find(fields, name, &Field::name);
    return field == fields.end() ? nullptr : &*field;
  }

  // A value that no sum can hold must not turn a key figure into a
  // characteristic, whose values the target would add up wrongly.
  absl::Status CheckStaysKeyFigure(const SourceColumn& column,
                                   const ColumnMemo* memo,
                                   const Field& field) const {
    // Before the first copy is stored, the memo has no columns.
    const Field* former =
        PresentField(memo != nullptr ? memo->field() : field.name);
    const bool was_key_figure =
        former != nullptr && former->key_figure &&
        (memo == nullptr || memo->type() == column.type);
    const bool is_wanted =
        was_key_figure &&
        (settings_.key_figures
             ? field.key_figure
             : !field.key && !Lists(settings_.text_columns, column.name) &&
                   sums_key_figures());
    if (!is_wanted || field.type.kind == Kind::kInt ||
        field.type.kind == Kind::kDecimal) {
      return absl::OkStatus();
    }
    return Error(Reason::kUnsupported,
                 fmt::format("{} of {} is a key figure, but holds values that "
                             "cannot be added up exactly{}. Correct them in "
                             "the source, or set key_figures without it",
                             column.name, source_.name.ToString(),
                             known_.memo.has_misfit()
                                 ? " (" + known_.memo.copy_reason() + ")"
                                 : ""));
  }

  Field FieldFor(const SourceColumn& column, const ColumnMemo* memo,
                 const std::string& name,
                 const definitions::SeenColumn& seen) const {
    Field field{.name = name,
                .type = *seen.declared,
                .key = column.key,
                .native_type = seen.native_type};
    if (column.type == "numeric" && !column.key) {
      FitUnboundedNumber(column, field);
    }
    if (const Field* former =
            memo != nullptr ? PresentField(memo->field()) : nullptr) {
      field.renamed_from = former->name == name ? "" : former->name;
      // An earlier survey may have found a value that needs this type.
      if (memo->type() == column.type && former->key == column.key &&
          !known_.memo.has_misfit() &&
          known_.memo.settings() == HashOfSettings(pipeline_, source_.name)) {
        field.type = former->type;
        field.native_type = former->native_type;
      }
    }
    if (Lists(settings_.text_columns, column.name)) {
      field.type = {};
      field.native_type.clear();
    }
    field.key_figure =
        settings_.key_figures
            ? Lists(*settings_.key_figures, column.name)
            : !field.key && definitions::IsKeyFigure(seen, field.type);
    return field;
  }

  // A decimal would give each value the same number of places. As text, a
  // number reaches a PostgreSQL target just as the source spells it.
  void FitUnboundedNumber(const SourceColumn& column, Field& field) const {
    if (!MayBeSummed(column) && IsPostgresUrl(pipeline_.target_url) &&
        field.native_type == "postgresql:numeric") {
      field.type = {};
    }
  }

  void FindDroppedFields() {
    std::set<std::string> continued;
    for (const Field& field : proposal_.definition.fields) {
      continued.insert(field.renamed_from.empty() ? field.name
                                                  : field.renamed_from);
    }
    for (const Field& field : known_.definition.fields) {
      if (!continued.contains(field.name)) {
        proposal_.dropped_fields.push_back(field.name);
      }
    }
  }

  const Pipeline& pipeline_;
  const TableSettings& settings_;
  const SourceTable& source_;
  const Table& known_;
  // Those that are not excluded.
  std::vector<SourceColumn> columns_;
  // What each of them was at the last copy, or null.
  std::vector<const ColumnMemo*> predecessors_;
  TableProposal proposal_;
};

}  // namespace

std::string HashOfSettings(const Pipeline& pipeline, const TableName& table) {
  const TableSettings& settings = pipeline.SettingsOf(table);
  const load::Destination destination = DestinationFor(pipeline, table);
  return extract::ShortHash(fmt::format(
      "{}\n{}\n{}\n{}\n{}\n{}", destination.schema, destination.table,
      KindName(destination.kind), fmt::join(settings.exclude_columns, "\t"),
      fmt::join(settings.text_columns, "\t"),
      fmt::join(settings.key_figures.value_or(std::vector<std::string>{"*"}),
                "\t")));
}

absl::Status CheckSettings(const Pipeline& pipeline, const SourceTable& source,
                           const Table& known) {
  return TableProposer(pipeline, source, known).ApplySettings();
}

absl::StatusOr<TableProposal> ProposeTable(const Pipeline& pipeline,
                                           sql::Connection* database,
                                           const SourceTable& source,
                                           const Table& known) {
  return TableProposer(pipeline, source, known).Propose(database);
}

}  // namespace deltaq::pipeline
