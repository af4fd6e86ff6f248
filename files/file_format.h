#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/toml/toml_table.h"
#include "model/text/spelling.h"

namespace deltaq::files {

enum class Syntax : uint8_t { kCsv, kJsonLines, kArrow, kWorkbook };
enum class TotalRows : uint8_t { kSkip, kKeep };

// How a file is written. What is absent here, the file itself must settle.
struct FileFormat {
  std::optional<Syntax> syntax;
  // The sheet of a workbook. If it is empty, only one may have data.
  std::string sheet;
  // Whether a workbook's numbers are rounded to the places that their cells
  // show. If absent they are, with a warning where that changes one.
  std::optional<bool> round_as_shown;
  // The encoding as iconv names it. Empty means UTF-8.
  std::string encoding;
  std::optional<char> separator;
  // Whether double quotes enclose cells. If absent they do, with a warning
  // where they may have merged two rows.
  std::optional<bool> quoting;
  // The titles of a CSV file that has no header.
  std::vector<std::string> columns;
  // What to do with a row that starts with * or a word such as Total. If
  // absent, the row's numbers decide.
  std::optional<TotalRows> total_rows;
  text::SpellingOptions spelling;
  // The lines to ignore at the end. If absent, none is ignored, and a last row
  // that looks like a total is refused.
  std::optional<uint32_t> skip_footer;
  bool allow_missing_columns = false;
  bool allow_unknown_columns = false;
  // If set, this format is used instead for a file that starts exactly as
  // `pull` writes it.
  std::shared_ptr<const FileFormat> if_canonical;
};

// A [file] table, or the flags that stand for one: values by FormatOption::key.
using FileSettings = std::map<std::string, std::string>;

// One key of a [file] table, which is also a flag.
struct FormatOption {
  // "--date-order" for date_order.
  std::string Flag() const;

  std::string_view key;
  // What help calls the value. Empty for a switch, which is "true" or "false".
  std::string_view value_name;
  std::string_view help;
  // False if the value is none of those that `help` names.
  bool (*apply)(std::string_view value, FileFormat& format);
};

std::span<const FormatOption> FormatOptions();

// `settings` are a DataSource's. Of those, only allow_missing_columns holds for
// files that `pull` wrote. `overrides` are flags or a job's table. Refuses an
// unknown key or value.
absl::StatusOr<FileFormat> ParseFileFormat(const FileSettings& settings,
                                           const FileSettings& overrides = {});

// Reads and checks the [file] table of a definition or a job, if it has one.
absl::StatusOr<FileSettings> ReadFileSettings(const TomlTable& document);

// Looks a zone up by its name in the tz database.
std::optional<absl::TimeZone> FindTimeZone(std::string_view name);

}  // namespace deltaq::files
