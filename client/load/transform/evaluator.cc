#include "client/load/transform/evaluator.h"

#include <xxhash.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/check.h"
#include "base/try.h"
#include "client/load/tables/row_limits.h"
#include "client/load/tables/writer.h"
#include "client/load/transform/rounding.h"
#include "client/load/transform/sql_text.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

using Fate = Evaluation::Fate;

constexpr const char* kNumberColumn = "deltaq_input_number";

uint64_t NumberIn(const sql::Rows& rows, size_t cell) {
  uint64_t number = 0;
  const bool is_number =
      absl::SimpleAtoi(std::string(rows.cell(cell).value_or("")), &number);
  DQ_CHECK(is_number, "the query selects a number of our own");
  return number;
}

}  // namespace

void Evaluation::Fail(std::string why) {
  if (fate == Fate::kPassed) {
    fate = Fate::kFailed;
    reason = std::move(why);
  }
}

absl::StatusOr<Evaluator> Evaluator::Make(sql::Connection& db,
                                          const Mapping& mapping,
                                          Lookups lookups) {
  Evaluator evaluator(db, mapping, lookups);
  std::vector<Field> fields;
  std::string declaration;
  for (const size_t input : mapping.inputs) {
    const Field& source = (*mapping.source_schema)[input];
    Field field{.name = source.name, .type = source.type};
    if (source.type.kind == FieldType::Kind::kText) {
      field.native_type = source.native_type;
    } else if (source.type.kind == FieldType::Kind::kDecimal &&
               evaluator.is_sqlite()) {
      // SQLite would store 7.00 as an integer, and make 3 of its half.
      field.type = {FieldType::Kind::kFloat};
    }
    declaration += fmt::format("{},{},{};", field.name, field.type.ToString(),
                               field.native_type);
    fields.push_back(std::move(field));
  }
  fields.push_back({kNumberColumn, {FieldType::Kind::kInt}});
  const std::string name =
      fmt::format("deltaq_input_{:016x}",
                  XXH3_64bits(declaration.data(), declaration.size()));
  DQ_ASSIGN(evaluator.inputs_,
            LayoutOf(db.dialect(), {name}, TargetKind::kCube,
                     std::make_shared<const Schema>(std::move(fields))));
  sql::NativeTypes native_types(db);
  DQ_TRY(UseNativeTypes(native_types, evaluator.inputs_));
  return evaluator;
}

std::string Evaluator::RecordsInSql() const {
  std::string columns = "*";
  // PostgreSQL lowers a name without quotes, where the others ignore its case.
  for (const Field& field : inputs_.schema->fields()) {
    const std::string lower = absl::AsciiStrToLower(field.name);
    if (db_->dialect().traits().case_sensitive_columns && lower != field.name) {
      columns +=
          fmt::format(", {} AS {}", db_->Quote(field.name), db_->Quote(lower));
    }
  }
  return fmt::format("(SELECT {} FROM {}) AS deltaq_record", columns,
                     QuoteTable(*db_, inputs_.name));
}

std::string Evaluator::VerdictInSql() const {
  const Rules& rules = *mapping_->rules;
  std::string cases;
  if (rules.where) {
    cases +=
        fmt::format(" WHEN {} IS NOT TRUE THEN -1", Enclosed(rules.where->sql));
  }
  for (size_t i = 0; i < rules.checks.size(); ++i) {
    cases += fmt::format(" WHEN {} IS FALSE THEN {}",
                         Enclosed(rules.checks[i].sql), i + 1);
  }
  return cases.empty() ? "0" : fmt::format("CASE{} ELSE 0 END", cases);
}

absl::Status Evaluator::CheckExpressions() {
  DQ_TRY(Reset());
  const Rules& rules = *mapping_->rules;
  const std::vector<Expression> expressions = mapping_->Expressions();
  const size_t conditions = rules.checks.size() + (rules.where ? 1 : 0);
  for (size_t i = 0; i < expressions.size(); ++i) {
    const auto& [text, place] = expressions[i];
    if (const auto name = FindUnknownQuotedName(text, *mapping_->source_schema);
        name && is_sqlite()) {
      return place.Problem(
          fmt::format("{} is no field. Text has single quotes", *name));
    }
    // Unlike a SELECT list, WHERE takes nothing that spans several records.
    const absl::Status accepted =
        db_->Fetch(fmt::format("SELECT 1 FROM {} WHERE {} IS {}",
                               RecordsInSql(), Enclosed(text),
                               i < conditions ? "TRUE" : "NULL"))
            .status();
    if (!accepted.ok()) {
      return sql::IsTemporary(accepted) ? accepted
                                        : place.Problem(MessageOf(accepted));
    }
  }
  return absl::OkStatus();
}

absl::Status Evaluator::Reset() {
  texts_.clear();
  return sql::Explained(
      db_->dialect().MakeEmptyTemporaryTable(*db_, inputs_.Definition()),
      "cannot create the temporary table in which rules are computed");
}

absl::StatusOr<std::vector<Evaluation>> Evaluator::Evaluate(
    const RecordBatch& records, std::span<const size_t> chosen) {
  evaluations_.assign(chosen.size(),
                      {.values = std::vector<Value>(mapping_->columns.size())});
  if (!chosen.empty()) {
    DQ_TRY(StoreInputs(records, chosen));
    DQ_TRY(ReadVerdicts());
    DQ_TRY(ReadFormulas());
    for (size_t i = 0;
         i < mapping_->columns.size() && lookups_ == Lookups::kRead; ++i) {
      if (mapping_->columns[i].looks_up.schema) {
        DQ_TRY(ReadLookup(i));
      }
    }
  }
  return std::move(evaluations_);
}

absl::Status Evaluator::StoreInputs(const RecordBatch& records,
                                    std::span<const size_t> chosen) {
  const Schema& schema = *inputs_.schema;
  RecordBatch rows(inputs_.schema);
  std::vector<Value> row(schema.size());
  for (size_t number = 0; number < chosen.size(); ++number) {
    for (size_t i = 0; i < mapping_->inputs.size(); ++i) {
      const Field& field = records.schema()[mapping_->inputs[i]];
      row[i] = TrueValue(records, chosen[number], mapping_->inputs[i]);
      if (schema[i].type.kind != field.type.kind && !IsNull(row[i])) {
        const auto real = DecimalAsDouble(field.type, std::get<Int128>(row[i]));
        if (!real.ok()) {
          evaluations_[number].Fail(fmt::format("field {}: {}", field.name,
                                                MessageOf(real.status())));
        }
        row[i] = real.value_or(0);
      }
    }
    row.back() = Int128{number};
    rows.Add(RecordMode::kNew, row);
  }
  DQ_TRY(CheckRowsFitStatements(*db_, inputs_, rows));
  DQ_TRY(CheckRecords(*db_, inputs_, rows));
  const std::unique_ptr<Writer> writer = WriterFor(*db_, inputs_, false);
  DQ_TRY(writer->Append(rows, {}));
  return writer->Finish();
}

absl::Status Evaluator::ReadVerdicts() {
  const std::string verdict = VerdictInSql();
  if (verdict == "0") {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const auto rows,
            db_->Query(fmt::format("SELECT {0}, {1} FROM {2} WHERE {1} <> 0",
                                   kNumberColumn, verdict, RecordsInSql()),
                       {}));
  while (true) {
    DQ_ASSIGN(const bool found, rows->Next());
    if (!found) {
      return absl::OkStatus();
    }
    Evaluation& evaluation = evaluations_.at(NumberIn(*rows, 0));
    if (rows->cell(1) == "-1") {
      // A verdict on values that were not the record's counts for nothing.
      evaluation.fate =
          evaluation.fate == Fate::kFailed ? Fate::kFailed : Fate::kFiltered;
    } else if (const uint64_t check = NumberIn(*rows, 1); check != 0) {
      evaluation.Fail("fails the check " +
                      mapping_->rules->checks.at(check - 1).place.key);
    }
  }
}

absl::Status Evaluator::ReadFormulas() {
  std::vector<size_t> columns;
  std::vector<std::string> formulas;
  for (size_t i = 0; i < mapping_->columns.size(); ++i) {
    const ColumnRule* rule = mapping_->columns[i].rule;
    if (rule != nullptr && !rule->sql.empty()) {
      columns.push_back(i);
      formulas.push_back(Enclosed(rule->sql));
    }
  }
  if (columns.empty()) {
    return absl::OkStatus();
  }
  // So a check can keep a formula from dividing by zero.
  const std::string from =
      fmt::format("{} WHERE {} = 0", RecordsInSql(), VerdictInSql());
  return Select(columns, formulas, from,
                [&](const sql::Rows& rows, Evaluation& evaluation) {
                  for (size_t i = 0; i < columns.size(); ++i) {
                    evaluation.values[columns[i]] =
                        ValueOf(rows, i + 1, columns[i], evaluation);
                  }
                });
}

absl::Status Evaluator::ReadLookup(size_t column) {
  const ColumnRule& rule = *mapping_->columns[column].rule;
  const LookupTable& table = mapping_->columns[column].looks_up;
  const auto quote = [this](std::string_view alias, const Schema& schema,
                            const std::string& name) {
    return fmt::format("{}.{}", alias,
                       db_->Quote(schema[*schema.Find(name)].name));
  };
  std::vector<std::string> conditions;
  for (const auto& [name, field] : rule.lookup->on) {
    conditions.push_back(
        fmt::format("{} = {}", quote("other", *table.schema, name),
                    quote("deltaq_record", *inputs_.schema, field)));
  }
  // Only current rows count.
  if (table.schema->Find(kDeletedColumn)) {
    conditions.push_back(fmt::format("other.{} IS NOT TRUE", kDeletedColumn));
  }
  if (table.schema->Find(kClosingRequestColumn)) {
    conditions.push_back(fmt::format("other.{} = 0", kClosingRequestColumn));
  }
  const std::string from =
      fmt::format("{} AS deltaq_record JOIN {} AS other ON {}",
                  QuoteTable(*db_, inputs_.name), QuoteTable(*db_, table.name),
                  fmt::join(conditions, " AND "));
  std::vector<bool> is_found(evaluations_.size());
  const auto read = [&](const sql::Rows& rows, Evaluation& evaluation) {
    const Value value = ValueOf(rows, 1, column, evaluation);
    const size_t number = &evaluation - evaluations_.data();
    if (is_found[number] && !SameValue(value, evaluation.values[column])) {
      evaluation.Fail(fmt::format(
          "column {}: several rows of {} match, with different values",
          rule.name, table.name));
    }
    is_found[number] = true;
    evaluation.values[column] = value;
  };
  const absl::Status selected = Select(
      {column}, {quote("other", *table.schema, rule.lookup->take)}, from, read);
  if (!selected.ok()) {
    return sql::IsTemporary(selected) ? selected
                                      : rule.place.Problem(MessageOf(selected));
  }
  for (size_t number = 0; number < is_found.size() && rule.lookup->required;
       ++number) {
    if (!is_found[number]) {
      evaluations_[number].Fail(fmt::format("column {}: no row of {} matches",
                                            rule.name, table.name));
    }
  }
  return absl::OkStatus();
}

absl::Status Evaluator::Select(const std::vector<size_t>& columns,
                               const std::vector<std::string>& expressions,
                               const std::string& from, const RowReader& read) {
  std::string computed;
  std::string selected;
  for (size_t i = 0; i < columns.size(); ++i) {
    const sql::ColumnDef result{fmt::format("deltaq_result_{}", i),
                                (*mapping_->table_schema)[columns[i]].type};
    computed += fmt::format(", {} AS {}", expressions[i], result.name);
    selected += ", " + db_->dialect().SelectExactly(*db_, result);
  }
  DQ_ASSIGN(
      const auto rows,
      db_->Query(
          fmt::format("SELECT {0}{1} FROM (SELECT {0}{2} FROM {3}) AS results",
                      kNumberColumn, selected, computed, from),
          {}));
  while (true) {
    DQ_ASSIGN(const bool found, rows->Next());
    if (!found) {
      return absl::OkStatus();
    }
    read(*rows, evaluations_.at(NumberIn(*rows, 0)));
  }
}

Value Evaluator::ValueOf(const sql::Rows& rows, size_t cell, size_t column,
                         Evaluation& evaluation) {
  const Field& field = (*mapping_->table_schema)[column];
  const std::optional<std::string_view> text = rows.cell(cell);
  if (!text) {
    return Null{};
  }
  absl::StatusOr<Value> value;
  double real = 0;
  if (field.type.kind != FieldType::Kind::kInt &&
      field.type.kind != FieldType::Kind::kDecimal) {
    const std::string& kept = texts_.emplace_back(*text);
    value = ParseValue(field.type, kept, texts_.emplace_back());
  } else if (rows.is_float(cell) &&
             absl::SimpleAtod(std::string(*text), &real)) {
    value = RoundDoubleToType(field.type, real);
  } else {
    value = RoundToType(field.type, *text);
  }
  if (!value.ok()) {
    evaluation.Fail(
        fmt::format("column {}: {}", field.name, MessageOf(value.status())));
  }
  return value.value_or(Null{});
}

bool IsRowError(const absl::Status& status) {
  return sql::IsBadValue(status) || sql::ViolatesConstraint(status) ||
         sql::IsTooLarge(status) || ReasonOf(status) == Reason::kUnsupported ||
         ReasonOf(status) == Reason::kLimitExceeded;
}

absl::Status TryInHalves(size_t count, const RunAttempt& attempt) {
  // The ends of the runs that are left, with the next one last.
  std::vector<size_t> ends = {count};
  for (size_t begin = 0; begin < count;) {
    DQ_ASSIGN(const bool is_done, attempt(begin, ends.back()));
    if (is_done) {
      begin = ends.back();
      ends.pop_back();
    } else {
      DQ_CHECK(ends.back() - begin > 1, "one row cannot be halved");
      ends.push_back(begin + (ends.back() - begin) / 2);
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq::load
