#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/file_format.h"
#include "client/files/line_reader.h"
#include "model/text/text_cell.h"

namespace deltaq::files {

// The titles by which a header is known, each passed through Fold.
struct WantedTitles {
  // For each column that is expected, the titles that it may have. If there are
  // none, the header is the first full row of the file's usual width.
  std::vector<std::vector<std::string>> columns;
};

// A file's rows as cells of text, whatever its syntax. The file must outlive
// it.
class RowScanner {
 public:
  // Stands before the first row of data.
  static absl::StatusOr<std::unique_ptr<RowScanner>> Open(
      const InputFile& file, const FileFormat& format,
      const WantedTitles& wanted);

  virtual ~RowScanner() = default;

  // A scanner at the same place that reads on by itself.
  virtual std::unique_ptr<RowScanner> Clone() const = 0;

  // False after the last row.
  virtual absl::StatusOr<bool> Next() = 0;

  // The header names every column. In JSON Lines, `titles` grows instead.
  virtual bool has_header() const = 0;

  // A point is the natural decimal separator here: no program that writes
  // decimal commas writes this syntax by default.
  virtual bool favours_points() const = 0;

  // The rows above the header that are as wide as it is.
  struct TitleRow {
    uint64_t line;
    std::vector<std::string> cells;
  };
  const std::vector<TitleRow>& title_rows() const { return title_rows_; }

  // Trimmed. A column may have an empty one.
  const std::vector<std::string>& titles() const { return titles_; }
  // One for each title, valid until Next.
  const std::vector<text::TextCell>& cells() const { return cells_; }
  // Where the row begins or, before the first, the header.
  uint64_t line() const { return line_; }
  const LineReader& lines() const { return lines_; }

 protected:
  explicit RowScanner(LineReader lines) : lines_(std::move(lines)) {}

  absl::Status RowError(std::string_view problem,
                        Reason reason = Reason::kInvalidRecord) const {
    return lines_.file().ErrorAt(line_, problem, reason);
  }

  LineReader lines_;
  uint64_t line_ = 0;
  std::vector<TitleRow> title_rows_;
  std::vector<std::string> titles_;
  std::vector<text::TextCell> cells_;
};

// RowScanner::Open chooses between these.
absl::StatusOr<std::unique_ptr<RowScanner>> ScanCsv(
    LineReader lines, std::optional<char> separator,
    const WantedTitles& wanted);
std::unique_ptr<RowScanner> ScanJsonLines(LineReader lines);

}  // namespace deltaq::files
