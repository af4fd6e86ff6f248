#include "client/definitions/infer_database.h"

#include <algorithm>
#include <deque>

#include "base/try.h"
#include "client/extract/column_reader.h"
#include "client/extract/relation.h"
#include "client/extract/source_dialect.h"
#include "client/sql/native_types.h"
#include "client/sql/sqlite_numbers.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/column_map.h"
#include "model/text/strings.h"

namespace deltaq::definitions {
namespace {

bool IsKey(const Proposal& proposal, const std::string& title) {
  return std::ranges::count(proposal.key, text::Fold(title), text::Fold) > 0;
}

// Finds each column's field type. The declared type decides. Values are read
// only to find out whether that type holds them all.
class TableSurvey {
 public:
  TableSurvey(sql::Connection& database, const ColumnsToSurvey& wanted)
      : database_(database),
        dialect_(extract::SourceDialect::Of(database)),
        relation_(wanted.relation),
        reads_values_(wanted.reads_values),
        is_strict_(wanted.is_strict && !dialect_.enforces_types()),
        prefers_whole_keys_(wanted.is_strict),
        floats_if_long_(wanted.floats_if_long),
        catalog_types_(wanted.catalog_types) {}

  absl::Status Run(const Proposal& proposal) {
    for (const sql::ResultColumn& column : relation_.columns) {
      columns_.push_back(
          {.title = column.name,
           .declared = DeclaredType(columns_.size()),
           .declared_integer = column.type && column.type->kind == Kind::kInt});
    }
    DQ_TRY(GuessFromValues());
    std::vector<size_t> unchecked;
    for (size_t i = 0; i < columns_.size(); ++i) {
      candidates_.push_back(
          CandidatesFor(i, IsKey(proposal, columns_[i].title)));
      unchecked.push_back(i);
    }
    refusals_.resize(columns_.size());
    while (!unchecked.empty()) {
      DQ_ASSIGN(unchecked, DropUnfitCandidates(unchecked));
    }
    for (size_t i = 0; i < columns_.size(); ++i) {
      columns_[i].declared = candidates_[i].front();
      columns_[i].native_type = NativeType(i);
    }
    Warn(proposal);
    // The column may be given an infinity tomorrow. One that it holds today has
    // made the field text, which targets of every product can take.
    for (SeenColumn& column : columns_) {
      const Kind kind = column.declared->kind;
      column.declared->extended =
          dialect_.has_extended_values() &&
          (kind == Kind::kDate || kind == Kind::kTimestamp ||
           kind == Kind::kFloat);
    }
    return absl::OkStatus();
  }

  const std::vector<SeenColumn>& columns() const { return columns_; }

 private:
  using Kind = FieldType::Kind;
  using CellVisitor = std::function<void(size_t column, extract::ColumnReader&,
                                         const sql::Rows&, size_t cell)>;

  static bool IsUnboundedNumber(const sql::ResultColumn& column) {
    const std::string& type = column.declared_type;
    return !column.type && text::IsOneOf(type.substr(0, type.find('(')),
                                         {"numeric", "decimal", "number"});
  }

  // Returns the number that follows `mark` in the column's type.
  std::optional<uint32_t> NumberInType(size_t index, char mark) const {
    std::string_view type = catalog_types_[index];
    type.remove_prefix(std::min(type.find(mark), type.size()));
    text::Consume(type, {&mark, 1});
    return text::ToInteger<uint32_t>(text::ConsumeDigits(type));
  }

  // Where the product's types are known, a time declares its precision, and a
  // timestamp also whether it has a zone.
  std::optional<FieldType> DeclaredType(size_t index) const {
    const sql::ResultColumn& column = relation_.columns[index];
    std::optional<FieldType> type = dialect_.FieldTypeOf(column);
    const sql::Product product = database_.dialect().product();
    if (!type ||
        (type->kind != Kind::kTime && type->kind != Kind::kTimestamp) ||
        (product != sql::Product::kPostgres &&
         product != sql::Product::kMariadb)) {
      return type;
    }
    const bool whole_by_default =
        product == sql::Product::kMariadb && !relation_.is_query;
    type->precision =
        NumberInType(index, '(').value_or(whole_by_default ? 0 : 6);
    type->local =
        type->kind == Kind::kTimestamp && !extract::HasTimeZone(column);
    if (type->kind == Kind::kTime && type->precision == 0) {
      type->precision.reset();
    }
    return type;
  }

  // Returns no native type where the field's own type says as much, or where
  // the type's text depends on the database that holds it.
  std::string NativeType(size_t index) const {
    const std::string& type = catalog_types_[index];
    const std::string name = type.substr(0, type.find_first_of("(["));
    const FieldType& field = *columns_[index].declared;
    const bool is_bounded_number =
        field.kind == Kind::kDecimal && relation_.columns[index].type == field;
    const bool says_no_more =
        !type.ends_with("[]") && !type.ends_with("unsigned") &&
        text::IsOneOf(name, {"text", "character varying", "varchar", "tinytext",
                             "mediumtext", "longtext", "bigint", "boolean"});
    if (type.empty() || field.kind == Kind::kBytes || is_bounded_number ||
        says_no_more ||
        text::IsOneOf(name, {"money", "regclass", "regtype", "regproc",
                             "regprocedure", "regrole", "regnamespace"})) {
      return "";
    }
    return sql::NativeTypeName(database_.dialect(), type);
  }

  // Warns of each field whose type is not the one that its column declares.
  void Warn(const Proposal& proposal) const {
    for (size_t i = 0; i < columns_.size(); ++i) {
      const SeenColumn& column = columns_[i];
      if (!refusals_[i].ok()) {
        // The proposal already follows the advice that ends the message.
        const std::string reason(MessageOf(refusals_[i]));
        proposal.warn(
            fmt::format("{} is proposed as {}, because {}", column.title,
                        column.declared->ToString(),
                        reason.substr(0, reason.rfind(". To carry it"))));
      } else if (IsUnboundedNumber(relation_.columns[i])) {
        proposal.warn(fmt::format(
            "{} has no declared limit that a field can have, so it gets the "
            "widest decimal, {}. A value that does not fit will be refused",
            column.title, column.declared->ToString()));
      }
    }
  }

  // Reads `columns` as `types`, and calls `visit` for each of their cells.
  absl::Status VisitCells(const std::vector<size_t>& columns,
                          const std::vector<FieldType>& types,
                          const CellVisitor& visit) {
    if (columns.empty() || !reads_values_) {
      return absl::OkStatus();
    }
    std::vector<extract::ColumnReader> readers;
    std::vector<std::string> list;
    for (size_t i = 0; i < columns.size(); ++i) {
      readers.emplace_back(database_, relation_.columns[columns[i]], types[i],
                           text::SpellingOptions());
      if (is_strict_) {
        readers.back().BeStrict();
      }
      list.push_back(readers.back().expression());
    }
    DQ_ASSIGN(const auto rows,
              database_.Query(
                  fmt::format("SELECT {} FROM {} r", fmt::join(list, ", "),
                              relation_.expression),
                  {}));
    for (;;) {
      DQ_ASSIGN(const bool more, rows->Next());
      if (!more) {
        return absl::OkStatus();
      }
      for (size_t i = 0; i < columns.size(); ++i) {
        visit(columns[i], readers[i], *rows, i);
      }
    }
  }

  // Looks at the record modes, and in SQLite at the columns that have no type
  // or hold floats. SQLite has no exact type, so money is often in the latter.
  absl::Status GuessFromValues() {
    std::vector<size_t> wanted;
    for (size_t i = 0; i < columns_.size(); ++i) {
      const std::optional<FieldType>& type = columns_[i].declared;
      if (text::IsModeTitle(columns_[i].title) ||
          (!dialect_.enforces_types() &&
           (!type || type->kind == Kind::kFloat))) {
        wanted.push_back(i);
      }
    }
    // A database spells numbers in one way, so one pass does for a guess.
    const text::Spelling spelling = text::Spelling::WithPoints();
    return VisitCells(
        wanted, std::vector<FieldType>(wanted.size()),
        [&](size_t column, extract::ColumnReader& reader, const sql::Rows& rows,
            size_t cell) {
          const std::string_view text =
              reader.ReadText(rows, cell).value_or("");
          Classify(columns_[column], text);
          // DropUnfitCandidates finds such a value again.
          columns_[column].guess.Measure(text, spelling).IgnoreError();
        });
  }

  // Returns the types to try, best first.
  std::deque<FieldType> CandidatesFor(size_t index, bool key) const {
    const SeenColumn& column = columns_[index];
    std::deque<FieldType> types;
    Kind kind = column.guess.type().kind;
    if (IsUnboundedNumber(relation_.columns[index])) {
      kind = Kind::kDecimal;
      // It may have too many digits for a field, but still declare its places.
      if (const auto places = NumberInType(index, ',');
          places && *places <= 38) {
        types.push_back({Kind::kDecimal, 38, static_cast<uint8_t>(*places)});
      }
    } else if (column.declared) {
      kind = column.declared->kind;
      if (kind == Kind::kFloat && NamesMoney(column.title) &&
          column.guess.DecimalType(2)) {
        types.push_back(*column.guess.DecimalType(2));
      }
      types.push_back(*column.declared);
    } else if (kind != Kind::kDecimal && kind != Kind::kNumc) {
      types.push_back({kind});
    }
    // A float cannot be a key.
    if (kind == Kind::kFloat && key) {
      types.clear();
    }
    if (is_strict_) {
      AddStrictCandidates(kind, key, types);
    }
    if (kind == Kind::kInt || kind == Kind::kDecimal) {
      if (key && prefers_whole_keys_) {
        types.push_back({Kind::kDecimal, 38, 0});
      }
      for (const uint8_t places : {18, 24, 9, 0}) {
        types.push_back({Kind::kDecimal, 38, places});
      }
    } else if (kind == Kind::kDate && !is_strict_) {
      types.push_back({Kind::kTimestamp});
    }
    if (const auto first_long =
            std::ranges::find_if(types, sql::IsTextInSqlite);
        first_long != types.end() &&
        std::ranges::count(floats_if_long_, column.title) != 0) {
      types.insert(first_long, {Kind::kFloat});
    }
    types.push_back({Kind::kText});
    if (!dialect_.enforces_types()) {
      types.push_back({Kind::kBytes});
    }
    return types;
  }

  // SQLite's applications also keep times as Unix seconds or Julian days. One
  // time has several spellings, which are different keys.
  static void AddStrictCandidates(Kind kind, bool key,
                                  std::deque<FieldType>& types) {
    if (kind != Kind::kDate && kind != Kind::kTimestamp &&
        kind != Kind::kTime && kind != Kind::kBool) {
      return;
    }
    if (key && kind != Kind::kDate) {
      types.clear();
    } else if (!key && kind == Kind::kDate) {
      types.push_back({Kind::kTimestamp});
    }
    types.push_back({Kind::kInt});
    if (!key) {
      types.push_back({Kind::kFloat});
    }
  }

  // Whether the column may hold a value that its first candidate refuses, while
  // there is another candidate to try.
  bool NeedsCheck(size_t column) const {
    const FieldType& type = candidates_[column].front();
    const bool holds_every_value =
        dialect_.enforces_types() &&
        (type.kind == Kind::kText || type.kind == Kind::kBytes ||
         type.kind == Kind::kInt);
    return candidates_[column].size() > 1 && !holds_every_value;
  }

  // Reads `columns` as their first candidates, and drops each candidate that
  // refuses a value. Returns the columns that lost one.
  absl::StatusOr<std::vector<size_t>> DropUnfitCandidates(
      std::vector<size_t> columns) {
    std::erase_if(columns, [&](size_t column) { return !NeedsCheck(column); });
    std::vector<FieldType> types;
    types.reserve(columns.size());
    for (const size_t column : columns) {
      types.push_back(candidates_[column].front());
    }
    std::vector<absl::Status> results(columns_.size());
    DQ_TRY(VisitCells(columns, types,
                      [&](size_t column, extract::ColumnReader& reader,
                          const sql::Rows& rows, size_t cell) {
                        if (results[column].ok()) {
                          results[column] = reader.Read(rows, cell).status();
                        }
                      }));
    std::erase_if(columns, [&](size_t column) { return results[column].ok(); });
    for (const size_t column : columns) {
      candidates_[column].pop_front();
      refusals_[column].Update(results[column]);
    }
    return columns;
  }

  sql::Connection& database_;
  const extract::SourceDialect& dialect_;
  const extract::Relation& relation_;
  const bool reads_values_;
  const bool is_strict_;
  const bool prefers_whole_keys_;
  const std::vector<std::string>& floats_if_long_;
  // These four have an entry for each of the relation's columns.
  std::vector<std::string> catalog_types_;
  std::vector<SeenColumn> columns_;
  std::vector<std::deque<FieldType>> candidates_;
  // Why the column's first candidate was dropped, if it was.
  std::vector<absl::Status> refusals_;
};

absl::Status WarnOfRepeatedKey(const Proposal& proposal,
                               sql::Connection& database,
                               const extract::Relation& relation) {
  std::vector<std::string> names;
  std::vector<std::string> list;
  for (const sql::ResultColumn& column : relation.columns) {
    // With record modes, the rows are changes, and a key may have several.
    if (text::IsModeTitle(column.name)) {
      return absl::OkStatus();
    }
    if (IsKey(proposal, column.name)) {
      names.push_back(column.name);
      list.push_back("r." + database.Quote(column.name));
    }
  }
  DQ_ASSIGN(
      const auto rows,
      database.Query(
          fmt::format("SELECT {0} FROM {1} r GROUP BY {0} HAVING COUNT(*) > 1",
                      fmt::join(list, ", "), relation.expression),
          {}));
  DQ_ASSIGN(const bool repeats, rows->Next());
  if (repeats) {
    for (size_t i = 0; i < names.size(); ++i) {
      names[i] += fmt::format("={}", rows->cell(i).value_or("null"));
    }
    proposal.warn(fmt::format(
        "the key is not unique in {}: several rows have {}. Add columns to "
        "--key, or a snapshot will be refused",
        relation.name, fmt::join(names, " ")));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DataSource> InferFromDatabase(const Proposal& proposal,
                                             std::string_view url,
                                             std::string_view table,
                                             std::string_view query) {
  DQ_ASSIGN(const auto database, sql::Open(url));
  DQ_ASSIGN(const auto relation,
            extract::Relation::Of(*database, table, query));
  Proposal keyed = proposal;
  if (keyed.key.empty() && !relation.is_query) {
    DQ_ASSIGN(keyed.key, extract::SourceDialect::Of(*database).PrimaryKey(
                             *database, relation));
  }
  ColumnsToSurvey all{.relation = relation};
  DQ_ASSIGN(
      all.catalog_types,
      extract::SourceDialect::Of(*database).CatalogTypes(*database, relation));
  TableSurvey survey(*database, all);
  DQ_TRY(survey.Run(keyed));
  DQ_ASSIGN(DataSource source, Propose(keyed, survey.columns(), {}));
  if (!proposal.key.empty()) {
    DQ_TRY(WarnOfRepeatedKey(proposal, *database, relation));
  }
  return source;
}

absl::StatusOr<std::vector<SeenColumn>> SurveyColumns(
    sql::Connection& database, const ColumnsToSurvey& columns) {
  TableSurvey survey(database, columns);
  DQ_TRY(survey.Run({.key = columns.key}));
  return survey.columns();
}

}  // namespace deltaq::definitions
