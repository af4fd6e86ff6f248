#include "client/definitions/infer_file.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "absl/container/flat_hash_set.h"
#include "base/try.h"
#include "client/definitions/trial_read.h"
#include "deltaq/errors.h"
#include "files/row_scanner.h"
#include "files/unpack.h"
#include "fmt/format.h"
#include "model/text/column_map.h"
#include "model/text/json_splitter.h"
#include "model/text/strings.h"

namespace deltaq::definitions {
namespace {

using CellKind = text::TextCell::Kind;
using CellVisitor = std::function<absl::Status(size_t, const text::TextCell&)>;

// Reads a file three times: for the kinds of its columns, for the spelling of
// its numbers and dates, and for the sizes of its numbers.
class FileSurvey {
 public:
  FileSurvey(const files::RowScanner& start, const files::FileFormat& format)
      : start_(start), format_(format), spelling_(format.spelling) {}

  absl::Status Run() {
    DQ_TRY(ClassifyColumns());
    DQ_TRY(SettleSpelling());
    const text::Spelling json = text::Spelling::WithPoints();
    DQ_TRY(VisitCells([&](size_t column, const text::TextCell& cell) {
      return columns_[column].guess.Measure(
          cell.text, cell.kind == CellKind::kNumber ? json : spelling_);
    }));
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].title.empty() && columns_[i].guess.has_values() &&
          !format_.allow_unknown_columns) {
        columns_[i].title = files::NameOfUntitled(i);
      }
    }
    return absl::OkStatus();
  }

  const std::vector<SeenColumn>& columns() const { return columns_; }
  uint64_t rows() const { return rows_; }

  // Whether a JSON object lacks a member that another has. Deletions do not
  // count, since they need only their key.
  bool leaves_members_out() const {
    return std::cmp_less(fewest_members_,
                         std::ranges::count_if(columns_, [](const auto& each) {
                           return !text::IsModeTitle(each.title);
                         }));
  }

  // Whether the column has both plain strings and objects or arrays.
  bool MixesJsonWithStrings(size_t column) const {
    return !columns_[column].native_type.empty() &&
           has_strings_.contains(column);
  }

  // Returns a title that reads like one of its column's values, if any does.
  std::optional<std::string> TitleLikeValue() const {
    const std::vector<std::string>& written = start_.header().written;
    for (size_t i = 0; i < written.size() && format_.columns.empty(); ++i) {
      ColumnGuess title;
      title.Classify(written[i]);
      const bool typed = title.type().kind != FieldType::Kind::kText &&
                         (rows_ == 0 || columns_[i].guess.type().kind !=
                                            FieldType::Kind::kText);
      if (typed || i == recurring_title_) {
        return written[i];
      }
    }
    return std::nullopt;
  }

 private:
  absl::Status VisitCells(const CellVisitor& visit) {
    const std::unique_ptr<files::RowScanner> rows = start_.Clone();
    for (rows_ = 0;; ++rows_) {
      DQ_ASSIGN(const bool more, rows->Next());
      while (columns_.size() < rows->titles().size()) {
        columns_.push_back({rows->titles()[columns_.size()]});
      }
      if (!more) {
        return absl::OkStatus();
      }
      if (!rows->has_header()) {
        CountMembers(rows->cells());
      }
      for (size_t i = 0; i < rows->cells().size(); ++i) {
        const text::TextCell& cell = rows->cells()[i];
        // Such a cell says nothing of its column. The trial read refuses it.
        if (cell.kind == CellKind::kUnreadable) {
          continue;
        }
        if (const absl::Status status = visit(i, cell); !status.ok()) {
          return rows->lines().file().ErrorAt(
              rows->line(), fmt::format("column {}: {}", columns_[i].title,
                                        MessageOf(status)));
        }
      }
    }
  }

  void CountMembers(const std::vector<text::TextCell>& cells) {
    size_t members = 0;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (!text::IsModeTitle(columns_[i].title)) {
        members += cells[i].kind == CellKind::kAbsent ? 0 : 1;
      } else if (text::IsOneOf(text::Trim(cells[i].text), {"D"})) {
        return;
      }
    }
    fewest_members_ = std::min(fewest_members_, members);
  }

  absl::Status ClassifyColumns() {
    const std::vector<std::string>& written = start_.header().written;
    return VisitCells([&](size_t column, const text::TextCell& cell) {
      Classify(columns_[column], cell.text, cell.kind == CellKind::kNumber);
      if (column < written.size() && !written[column].empty() &&
          text::Trim(cell.text) == written[column]) {
        recurring_title_ = column;
      }
      if (cell.kind == CellKind::kNested) {
        columns_[column].native_type = text::kJsonNativeType;
      } else if (cell.kind == CellKind::kQuoted) {
        has_strings_.insert(column);
      }
      return absl::OkStatus();
    });
  }

  absl::Status SettleSpelling() {
    text::Evidence evidence;
    DQ_TRY(VisitCells([&](size_t column, const text::TextCell& cell) {
      FieldType type = columns_[column].guess.type();
      if (type.kind == FieldType::Kind::kInt) {
        // Its places are not known yet, so any could be meant.
        type.kind = FieldType::Kind::kFloat;
      }
      evidence.Note(type, cell.kind == CellKind::kNumber ? "" : cell.text);
      return absl::OkStatus();
    }));
    spelling_.Settle(evidence, start_.favours_points());
    return absl::OkStatus();
  }

  const files::RowScanner& start_;
  const files::FileFormat& format_;
  text::Spelling spelling_;
  std::vector<SeenColumn> columns_;
  uint64_t rows_ = 0;
  size_t fewest_members_ = std::numeric_limits<size_t>::max();
  absl::flat_hash_set<size_t> has_strings_;
  // A column in which a value equals the title.
  std::optional<size_t> recurring_title_;
};

// Returns a sign that the line which was taken for the header is a record.
std::optional<std::string> DoubtAboutHeader(const files::RowScanner& start,
                                            const FileSurvey& survey) {
  if (const std::optional<std::string> title = survey.TitleLikeValue()) {
    return fmt::format("{} reads like a value", text::Excerpt(*title));
  }
  for (const files::TitleRow& row : start.header().rows_above) {
    const size_t empty = std::ranges::count(row.cells, std::string());
    if (row.cells.size() > 1 && 2 * empty < row.cells.size()) {
      return fmt::format("{} {} has as many cells, and is ignored",
                         start.lines().file().origin().line_word, row.line);
    }
  }
  return std::nullopt;
}

void WarnOfJsonFields(const Proposal& proposal, const FileSurvey& survey,
                      const files::InputFile& file) {
  for (size_t i = 0; i < survey.columns().size(); ++i) {
    const SeenColumn& column = survey.columns()[i];
    if (survey.MixesJsonWithStrings(i)) {
      proposal.warn(fmt::format(
          "{} is proposed as a JSON field, but also has plain strings. They "
          "are stored without quotes, and a PostgreSQL target refuses those "
          "that are not JSON",
          column.title));
    }
    if (!column.native_type.empty() && survey.rows() == 1 &&
        !file.origin().is_json_array) {
      proposal.warn(fmt::format(
          "{} is one object, so it is read as one record. If the records are "
          "in its member {}, save only that array",
          file.name(), column.title));
    }
  }
}

absl::StatusOr<std::unique_ptr<files::RowScanner>> OpenAtKey(
    const files::InputFile& file, const files::FileFormat& format,
    const std::vector<std::string>& key) {
  files::WantedTitles wanted;
  for (const std::string& title : key) {
    wanted.columns.push_back({text::Fold(title)});
  }
  auto rows = files::RowScanner::Open(file, format, wanted);
  // If the key is misspelled, Propose can list the columns.
  return rows.ok() ? std::move(rows)
                   : files::RowScanner::Open(file, format, {});
}

}  // namespace

absl::StatusOr<DataSource> InferFromFile(const Proposal& proposal,
                                         const std::string& path,
                                         const files::FileSettings& settings) {
  DQ_ASSIGN(const files::FileFormat format, files::ParseFileFormat(settings));
  DQ_ASSIGN(files::InputFile file, files::InputFile::Open(path));
  DQ_ASSIGN(file, files::Unpack(std::move(file), format));
  DQ_ASSIGN(const std::optional<files::InputFile> lines,
            files::ConvertToLines(file, format));
  DQ_ASSIGN(const auto start,
            OpenAtKey(lines ? *lines : file, format, proposal.key));
  FileSurvey survey(*start, format);
  DQ_TRY(survey.Run());
  if (const std::optional<std::string> doubt =
          DoubtAboutHeader(*start, survey)) {
    proposal.warn(fmt::format(
        "{0}, {1} {2}: this {1} was taken for the header, but {3}. If the file "
        "has no header, name its columns with --columns A,B,C",
        file.name(), file.origin().line_word, start->line(), *doubt));
  }
  WarnOfJsonFields(proposal, survey, start->lines().file());
  files::FileSettings needed = settings;
  if (survey.leaves_members_out()) {
    needed.emplace("allow_missing_columns", "true");
  }
  DQ_ASSIGN(DataSource source, Propose(proposal, survey.columns(), needed));
  DQ_ASSIGN(const files::FileFormat pushed,
            files::ParseFileFormat(source.file, settings));
  DQ_TRY(TrialRead(proposal, source, std::move(file), pushed, survey.rows()));
  return source;
}

}  // namespace deltaq::definitions
