#include "client/definitions/infer_file.h"

#include <functional>

#include "base/try.h"
#include "client/files/row_scanner.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::definitions {
namespace {

using CellVisitor =
    std::function<absl::Status(SeenColumn&, const text::TextCell&)>;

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
  std::vector<SeenColumn> columns;
  DQ_TRY(VisitCells(
      rows, columns, [](SeenColumn& column, const text::TextCell& cell) {
        Classify(column, cell.text);
        return cell.kind == text::TextCell::Kind::kNested
                   ? Error(Reason::kInvalidRecord, "records must be flat")
                   : absl::OkStatus();
      }));
  text::Evidence evidence;
  DQ_TRY(VisitCells(
      rows, columns, [&](SeenColumn& column, const text::TextCell& cell) {
        FieldType type = column.guess.type();
        if (type.kind == FieldType::Kind::kInt) {
          // Its places are not known yet, so any could be meant.
          type.kind = FieldType::Kind::kFloat;
        }
        evidence.Note(
            type, cell.kind == text::TextCell::Kind::kNumber ? "" : cell.text);
        return absl::OkStatus();
      }));
  text::Spelling spelling(format.spelling);
  spelling.Settle(evidence, rows.favours_points());
  const text::Spelling json = text::Spelling::WithPoints();
  DQ_TRY(VisitCells(
      rows, columns, [&](SeenColumn& column, const text::TextCell& cell) {
        return column.guess.Measure(
            cell.text,
            cell.kind == text::TextCell::Kind::kNumber ? json : spelling);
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
    wanted.columns.push_back({text::Fold(key)});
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

}  // namespace deltaq::definitions
