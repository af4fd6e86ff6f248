#include "files/row_scanner.h"

#include "base/try.h"
#include "files/expansion.h"
#include "files/record_source.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

absl::StatusOr<Syntax> GuessSyntax(LineReader lines) {
  if (lines.file().origin().is_json_array || lines.file().HasJsonName()) {
    return Syntax::kJsonLines;
  }
  for (;;) {
    DQ_ASSIGN(const bool more, lines.Next());
    if (!more) {
      return Syntax::kCsv;
    }
    if (const std::string_view text = text::Trim(lines.text()); !text.empty()) {
      return text.starts_with('{') ? Syntax::kJsonLines : Syntax::kCsv;
    }
  }
}

}  // namespace

std::string NameOfUntitled(size_t column) {
  return fmt::format("UNTITLED_{}", column + 1);
}

absl::StatusOr<std::unique_ptr<RowScanner>> RowScanner::Open(
    const InputFile& file, const FileFormat& format,
    const WantedTitles& wanted) {
  DQ_ASSIGN(const bool is_arrow, IsArrowFile(file, format));
  if (is_arrow) {
    return Error(Reason::kInvalidRecord,
                 fmt::format("{} is Arrow data, whose columns have types "
                             "already; define its DataSource from Python, with "
                             "client.define",
                             file.name()));
  }
  // An array has no footer, and its last objects must not pass for one.
  DQ_ASSIGN(const uint64_t end,
            FindContentEnd(file, file.origin().is_json_array
                                     ? 0
                                     : format.skip_footer.value_or(0)));
  LineReader lines(file, end);
  if (file.is_sheet()) {
    return ScanCsv(std::move(lines), format, wanted);
  }
  if (file.size() == 0 && file.name().ends_with(".xlsx")) {
    return DamageError(file.name(), "it has no bytes");
  }
  if (format.syntax == Syntax::kWorkbook) {
    return Error(
        Reason::kInvalidRecord,
        fmt::format("{} is no .xlsx workbook; check --format", file.name()));
  }
  DQ_ASSIGN(const Syntax syntax,
            format.syntax ? *format.syntax : GuessSyntax(lines));
  if (syntax == Syntax::kJsonLines) {
    return ScanJsonLines(std::move(lines));
  }
  if (end == 0 && format.columns.empty()) {
    return Error(Reason::kInvalidRecord,
                 fmt::format("{} is empty: CSV has at least a header, and JSON "
                             "Lines without records needs --format jsonl",
                             file.name()));
  }
  return ScanCsv(std::move(lines), format, wanted);
}

}  // namespace deltaq::files
