#include "client/extract/infer.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/try.h"
#include "client/extract/column_guess.h"
#include "client/extract/relation.h"
#include "client/files/column_map.h"
#include "client/files/row_scanner.h"
#include "client/files/text.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"

namespace deltaq::extract {
namespace {

using FieldKind = FieldType::Kind;

struct SeenColumn {
  std::string title;
  // A database's word, where it has one.
  std::optional<FieldType> declared;
  ColumnGuess guess;
  // Of a record mode's column.
  std::string modes;
};

bool TitleHas(const std::string& title,
              std::initializer_list<std::string_view> words) {
  const std::string folded = files::Fold(title);
  return std::ranges::any_of(words, [&](std::string_view word) {
    return folded.find(word) != std::string::npos;
  });
}

bool NamesMoney(const std::string& title) {
  return TitleHas(title,
                  {"amount", "price", "cost", "revenue", "balance", "betrag",
                   "preis", "umsatz", "netwr", "dmbtr", "wrbtr"});
}

void Classify(SeenColumn& column, std::string_view text) {
  if (!files::IsModeTitle(column.title)) {
    column.guess.Classify(text);
  } else if (const auto mode = files::ReadMode(text);
             mode.ok() &&
             column.modes.find(static_cast<char>(*mode)) == std::string::npos) {
    column.modes += static_cast<char>(*mode);
  }
}

FieldType TypeOf(const SeenColumn& column, bool key) {
  constexpr FieldType kMoney{FieldKind::kDecimal, 15, 2};
  const FieldType guessed = column.guess.type();
  const bool money = !key && NamesMoney(column.title);
  if (column.declared && column.declared->kind != FieldKind::kFloat) {
    return *column.declared;
  }
  if (guessed.kind == FieldKind::kFloat && (key || money)) {
    return {};
  }
  if (!column.declared) {
    return money && guessed.kind == FieldKind::kInt
               ? FieldType{FieldKind::kDecimal, 20, 2}
               : guessed;
  }
  // Money is often kept in floats. Only many places show a measurement.
  if (guessed.kind == FieldKind::kDecimal) {
    return guessed.scale > 9 && !money && !key ? *column.declared : guessed;
  }
  return guessed.kind == FieldKind::kFloat ? guessed
         : guessed.kind == FieldKind::kInt
             ? FieldType{FieldKind::kDecimal, 20, 2}
             : kMoney;
}

// The title, or as much of it as a name may hold.
std::string FieldNameFor(const std::string& title, size_t number) {
  if (CheckFieldName(title).ok()) {
    return title;
  }
  std::string name;
  for (const char c : title.substr(0, 56)) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  name.erase(name.find_last_not_of('_') + 1);
  return CheckFieldName(name).ok() ? name : fmt::format("COLUMN_{}", number);
}

std::string ProcessFor(std::string_view modes, bool keyed) {
  if (modes.find_first_of("XRUVW") != std::string_view::npos ||
      (modes.find('N') != std::string_view::npos && modes.size() > 1)) {
    return "ABR";
  }
  if (modes.find('A') != std::string_view::npos) {
    return "ADDD";
  }
  return keyed && modes != "N" ? "AIMD" : "NEWD";
}

absl::StatusOr<DataSource> Propose(const Proposal& proposal,
                                   const std::vector<SeenColumn>& columns,
                                   const files::FileSettings& settings) {
  DataSource source{.name = proposal.name, .file = settings};
  std::set<std::string> keys;
  std::ranges::transform(proposal.key, std::inserter(keys, keys.end()),
                         files::Fold);
  source.keep_state = !keys.empty();
  std::string modes;
  std::vector<std::string> titles;
  for (const SeenColumn& column : columns) {
    modes += column.modes;
    if (column.title.empty() || files::IsModeTitle(column.title)) {
      continue;
    }
    titles.push_back(column.title);
    Field& field = source.fields.emplace_back();
    field.name = FieldNameFor(column.title, source.fields.size());
    if (field.name != column.title) {
      field.aliases = {column.title};
    }
    field.key = keys.erase(files::Fold(column.title)) > 0;
    field.type = TypeOf(column, field.key);
    field.key_figure =
        !field.key && (field.type.kind == FieldKind::kDecimal ||
                       (field.type.kind == FieldKind::kInt &&
                        (NamesMoney(column.title) ||
                         TitleHas(column.title, {"quantity", "qty", "meng"}))));
  }
  if (!keys.empty()) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("--key names {}, but the columns are {}",
                             *std::ranges::find(proposal.key, *keys.begin(),
                                                files::Fold),
                             fmt::join(titles, ", ")));
  }
  source.process = proposal.process.empty()
                       ? ProcessFor(modes, source.keep_state)
                       : proposal.process;
  return CheckDefinition(std::move(source));
}

using CellVisitor =
    std::function<absl::Status(SeenColumn&, const files::Cell&)>;

absl::Status VisitCells(const files::RowScanner& start,
                        std::vector<SeenColumn>& columns,
                        const CellVisitor& visit) {
  const std::unique_ptr<files::RowScanner> rows = start.Clone();
  for (;;) {
    DQ_ASSIGN(const bool more, rows->Next());
    while (columns.size() < rows->titles().size()) {
      columns.push_back({rows->titles()[columns.size()]});
    }
    if (!more) {
      return absl::OkStatus();
    }
    for (size_t i = 0; i < rows->cells().size(); ++i) {
      if (const absl::Status status = visit(columns[i], rows->cells()[i]);
          !status.ok()) {
        return rows->lines().file().ErrorAt(
            rows->line(),
            fmt::format("column {}: {}", columns[i].title, MessageOf(status)));
      }
    }
  }
}

absl::StatusOr<std::vector<SeenColumn>> SurveyFile(
    const files::RowScanner& rows, const files::FileFormat& format) {
  using files::Cell;
  std::vector<SeenColumn> columns;
  DQ_TRY(VisitCells(rows, columns, [](SeenColumn& column, const Cell& cell) {
    Classify(column, cell.text);
    return cell.kind == Cell::Kind::kNested
               ? Error(Reason::kInvalidRecord, "records must be flat")
               : absl::OkStatus();
  }));
  files::Evidence evidence;
  DQ_TRY(VisitCells(rows, columns, [&](SeenColumn& column, const Cell& cell) {
    FieldType type = column.guess.type();
    if (type.kind == FieldKind::kInt) {
      // Its places are not known yet, so any could be meant.
      type.kind = FieldKind::kFloat;
    }
    evidence.Note(type, cell.kind == Cell::Kind::kNumber ? "" : cell.text);
    return absl::OkStatus();
  }));
  files::Spelling spelling(format);
  spelling.Settle(evidence, rows.favours_points());
  const files::Spelling json = files::Spelling::WithPoints();
  DQ_TRY(VisitCells(rows, columns, [&](SeenColumn& column, const Cell& cell) {
    return column.guess.Measure(
        cell.text, cell.kind == Cell::Kind::kNumber ? json : spelling);
  }));
  return columns;
}

}  // namespace

absl::StatusOr<DataSource> InferFromFile(const Proposal& proposal,
                                         const std::string& path,
                                         const files::FileSettings& settings) {
  DQ_ASSIGN(const files::FileFormat format, files::ParseFileFormat(settings));
  DQ_ASSIGN(files::InputFile file, files::InputFile::Open(path));
  if (!format.encoding.empty()) {
    DQ_ASSIGN(file, file.Decode(format.encoding));
  }
  files::WantedTitles wanted;
  for (const std::string& key : proposal.key) {
    wanted.columns.push_back({files::Fold(key)});
  }
  auto rows = files::RowScanner::Open(file, format, wanted);
  if (!rows.ok()) {
    // If the key is misspelled, Propose can list the columns.
    rows = files::RowScanner::Open(file, format, {});
  }
  DQ_TRY(rows.status());
  DQ_ASSIGN(const std::vector<SeenColumn> columns, SurveyFile(**rows, format));
  return Propose(proposal, columns, settings);
}

absl::StatusOr<DataSource> InferFromDatabase(const Proposal& proposal,
                                             std::string_view url,
                                             std::string_view table,
                                             std::string_view query) {
  DQ_ASSIGN(const auto database, sql::Open(url));
  DQ_ASSIGN(const Relation relation, Relation::Of(*database, table, query));
  std::vector<SeenColumn> columns;
  bool needs_values = false;
  for (const sql::ResultColumn& column : relation.columns) {
    columns.push_back({column.name, column.type});
    needs_values |= !column.type || column.type->kind == FieldKind::kFloat ||
                    files::IsModeTitle(column.name);
  }
  // A database leaves no spelling open, so one pass does for both of a guess.
  const files::Spelling spelling = files::Spelling::WithPoints();
  DQ_ASSIGN(const auto rows,
            database->Query(fmt::format("SELECT * FROM {} r WHERE 1 = {:d}",
                                        relation.expression, needs_values),
                            {}));
  for (;;) {
    DQ_ASSIGN(const bool more, rows->Next());
    if (!more) {
      return Propose(proposal, columns, {});
    }
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string_view text = rows->cell(i).value_or("");
      Classify(columns[i], text);
      if (!columns[i].guess.Measure(text, spelling).ok()) {
        columns[i].declared = columns[i].declared.value_or(FieldType{});
      }
    }
  }
}

}  // namespace deltaq::extract
