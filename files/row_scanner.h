#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "files/file_format.h"
#include "files/line_reader.h"
#include "model/text/text_cell.h"

namespace deltaq::files {

// The titles by which a header is recognised, each passed through text::Fold.
struct WantedTitles {
  // For each column that is expected, the titles that it may have. If there are
  // none, the header is the first full row of the file's usual width.
  std::vector<std::vector<std::string>> columns;
};

struct TitleRow {
  uint64_t line;
  std::vector<std::string> cells;
};

struct Header {
  // The trimmed titles. One that repeats has a number, as in Amount, Amount_2.
  // A title may be empty.
  std::vector<std::string> titles;
  // The same titles without those numbers. Empty in JSON Lines.
  std::vector<std::string> written;
  // The rows above the header that are as wide as it is.
  std::vector<TitleRow> rows_above;
};

// Returns the name by which a field takes a column that has no title.
// `column` counts from 0, and the name from 1: UNTITLED_1.
std::string NameOfUntitled(size_t column);

// Reads a file's rows as cells of text, whatever its syntax. The file must
// outlive the scanner.
class RowScanner {
 public:
  // Returns a scanner that stands before the first row of data.
  static absl::StatusOr<std::unique_ptr<RowScanner>> Open(
      const InputFile& file, const FileFormat& format,
      const WantedTitles& wanted);

  virtual ~RowScanner() = default;

  // Returns a scanner at the same place that reads on by itself.
  virtual std::unique_ptr<RowScanner> Clone() const = 0;

  // Returns false after the last row.
  virtual absl::StatusOr<bool> Next() = 0;

  // Whether the last error of Next concerns only the shape of the current row.
  // Next may then be called again, and `cells` may have any size.
  bool is_misshapen() const { return is_misshapen_; }
  // The current row as text, for people to read.
  virtual std::string RowText() const = 0;

  // Whether all titles are known from the start. In JSON Lines, any row may add
  // some.
  virtual bool has_header() const = 0;

  // Whether a point is the natural decimal separator, because no program that
  // writes decimal commas writes this syntax by default.
  virtual bool favours_points() const = 0;

  // How many rows of totals Next has passed over.
  virtual uint64_t skipped_rows() const { return 0; }
  // What the user should know about the rows so far. Each names its lines.
  virtual std::vector<std::string> Warnings() const { return {}; }

  const Header& header() const { return header_; }
  const std::vector<std::string>& titles() const { return header_.titles; }
  // The current row has one cell for each title. They are valid until Next.
  const std::vector<text::TextCell>& cells() const { return cells_; }
  // The line on which the row begins or, before the first row, the header's.
  uint64_t line() const { return line_; }
  virtual const LineReader& lines() const = 0;

 protected:
  absl::Status RowError(std::string_view problem,
                        Reason reason = Reason::kInvalidRecord) const {
    return lines().file().ErrorAt(line_, problem, reason);
  }

  uint64_t line_ = 0;
  bool is_misshapen_ = false;
  Header header_;
  std::vector<text::TextCell> cells_;
};

// RowScanner::Open chooses between these.
absl::StatusOr<std::unique_ptr<RowScanner>> ScanCsv(LineReader lines,
                                                    const FileFormat& format,
                                                    const WantedTitles& wanted);
std::unique_ptr<RowScanner> ScanJsonLines(LineReader lines);

}  // namespace deltaq::files
