#include "files/file_format.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/str_split.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

template <typename Meaning, typename Setting>
bool Choose(std::string_view value,
            std::initializer_list<std::pair<std::string_view, Meaning>> choices,
            Setting& setting) {
  for (const auto& [name, meaning] : choices) {
    if (text::IsOneOf(value, {name})) {
      setting = meaning;
      return true;
    }
  }
  return false;
}

bool ChooseSwitch(std::string_view value, bool& setting) {
  return Choose<bool>(value, {{"true", true}, {"false", false}}, setting);
}

bool ChooseColumns(std::string_view value, FileFormat& format) {
  format.columns = absl::StrSplit(std::string(value), ',');
  std::set<std::string> seen;
  for (std::string& title : format.columns) {
    title = std::string(text::Trim(title));
    if (title.empty() || !seen.insert(text::Fold(title)).second) {
      return false;
    }
  }
  return true;
}

constexpr std::array<FormatOption, 15> kFormatOptions = {{
    {"format", "FORMAT",
     "csv, json, jsonl, xlsx or arrow; default: what the file looks like",
     [](std::string_view value, FileFormat& format) {
       return Choose<Syntax>(value,
                             {{"csv", Syntax::kCsv},
                              {"json", Syntax::kJsonLines},
                              {"jsonl", Syntax::kJsonLines},
                              {"xlsx", Syntax::kWorkbook},
                              {"arrow", Syntax::kArrow}},
                             format.syntax);
     }},
    {"sheet", "NAME",
     "The sheet of a workbook; default: the only one with data",
     [](std::string_view value, FileFormat& format) {
       format.sheet = value;
       return !value.empty();
     }},
    {"cell_values", "KIND",
     "shown or stored, where a workbook's cell shows fewer places than it has; "
     "default: shown, with a warning",
     [](std::string_view value, FileFormat& format) {
       return Choose<bool>(value, {{"shown", true}, {"stored", false}},
                           format.round_as_shown);
     }},
    {"encoding", "NAME",
     "An encoding that iconv knows, such as windows-1252 or utf-16; default: "
     "utf-8",
     [](std::string_view value, FileFormat& format) {
       format.encoding = text::IsOneOf(value, {"utf-8", "utf8"}) ? "" : value;
       // iconv's //IGNORE and //TRANSLIT would lose text.
       return !value.empty() && value.find('/') == std::string_view::npos;
     }},
    {"separator", "CHAR",
     "One character between cells, or tab; default: the header's",
     [](std::string_view value, FileFormat& format) {
       if (Choose<char>(value, {{"tab", '\t'}, {"\\t", '\t'}},
                        format.separator)) {
         return true;
       }
       if (value.size() != 1 ||
           value.find_first_of("\"\r\n") != std::string_view::npos) {
         return false;
       }
       format.separator = value[0];
       return true;
     }},
    {"quoting", "KIND",
     "double, or none if a double quote is a character like any other; "
     "default: double",
     [](std::string_view value, FileFormat& format) {
       return Choose<bool>(value, {{"double", true}, {"none", false}},
                           format.quoting);
     }},
    {"columns", "A,B,C",
     "Distinct titles for the columns of a CSV file that has no header",
     ChooseColumns},
    {"total_rows", "ACTION",
     "skip or keep the rows that start with * or Total; default: check whether "
     "they are sums",
     [](std::string_view value, FileFormat& format) {
       return Choose<TotalRows>(
           value, {{"skip", TotalRows::kSkip}, {"keep", TotalRows::kKeep}},
           format.total_rows);
     }},
    {"decimal_separator", "MARK",
     "point or comma, where the file leaves 1.234 open",
     [](std::string_view value, FileFormat& format) {
       return Choose<char>(
           value, {{"point", '.'}, {".", '.'}, {"comma", ','}, {",", ','}},
           format.spelling.decimal_separator);
     }},
    {"date_order", "ORDER",
     "dmy, mdy or ymd, where the file leaves 03/04/2026 open",
     [](std::string_view value, FileFormat& format) {
       return Choose<text::DateOrder>(value,
                                      {{"dmy", text::DateOrder::kDayFirst},
                                       {"mdy", text::DateOrder::kMonthFirst},
                                       {"ymd", text::DateOrder::kYearFirst}},
                                      format.spelling.date_order);
     }},
    {"base_year", "YEAR",
     "A year such as 1950: two-digit years lie in the 100 years from it",
     [](std::string_view value, FileFormat& format) {
       format.spelling.base_year = text::ToInteger<int>(value);
       return format.spelling.base_year >= 1000 &&
              format.spelling.base_year <= 9900;
     }},
    {"time_zone", "ZONE",
     "A zone such as Europe/Berlin, for timestamps without an offset; default: "
     "UTC",
     [](std::string_view value, FileFormat& format) {
       const std::optional<absl::TimeZone> zone = FindTimeZone(value);
       format.spelling.time_zone = zone.value_or(absl::UTCTimeZone());
       return zone.has_value();
     }},
    {"skip_footer", "LINES", "The number of lines to ignore at the end",
     [](std::string_view value, FileFormat& format) {
       format.skip_footer = text::ToInteger<uint32_t>(value);
       return format.skip_footer.has_value();
     }},
    {"allow_missing_columns", "", "Fields that the file lacks are null",
     [](std::string_view value, FileFormat& format) {
       return ChooseSwitch(value, format.allow_missing_columns);
     }},
    {"allow_unknown_columns", "", "Columns that match no field are ignored",
     [](std::string_view value, FileFormat& format) {
       return ChooseSwitch(value, format.allow_unknown_columns);
     }},
}};

absl::Status ApplySettings(const FileSettings& settings, FileFormat& format) {
  for (const auto& [key, value] : settings) {
    const auto* option =
        std::ranges::find(kFormatOptions, key, &FormatOption::key);
    if (option == kFormatOptions.end()) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("unknown key {} in [file]", text::Excerpt(key)));
    }
    if (!option->apply(value, format)) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("{} is no value for {} ({})",
                               text::Excerpt(value), option->Flag(),
                               option->value_name.empty() ? "true or false"
                                                          : option->help));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string FormatOption::Flag() const {
  std::string flag = fmt::format("--{}", key);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::span<const FormatOption> FormatOptions() { return kFormatOptions; }

absl::StatusOr<FileFormat> ParseFileFormat(const FileSettings& settings,
                                           const FileSettings& overrides) {
  FileFormat format;
  DQ_TRY(ApplySettings(settings, format));
  DQ_TRY(ApplySettings(overrides, format));
  // JSON Lines that only starts like `pull`'s may leave members out.
  FileFormat if_canonical{.allow_missing_columns =
                              format.allow_missing_columns};
  DQ_TRY(ApplySettings(overrides, if_canonical));
  format.if_canonical = std::make_shared<FileFormat>(std::move(if_canonical));
  return format;
}

std::optional<absl::TimeZone> FindTimeZone(std::string_view name) {
  // Abseil also takes a path, or the machine's own zone. Settings may come from
  // the server, and must mean the same everywhere.
  absl::TimeZone zone;
  if (name.empty() || name.starts_with('/') || name == "localtime" ||
      name.find_first_of(".:") != std::string_view::npos ||
      !absl::LoadTimeZone(std::string(name), &zone)) {
    return std::nullopt;
  }
  return zone;
}

absl::StatusOr<FileSettings> ReadFileSettings(const TomlTable& document) {
  FileSettings settings;
  if (!document.Has("file")) {
    return settings;
  }
  DQ_ASSIGN(const TomlTable table, document.Table("file"));
  std::vector<std::string_view> keys;
  std::ranges::transform(FormatOptions(), std::back_inserter(keys),
                         &FormatOption::key);
  DQ_TRY(table.AllowOnly(keys));
  for (const std::string_view key : keys) {
    if (!table.Has(key)) {
      continue;
    }
    DQ_ASSIGN(settings[std::string(key)], table.Scalar(key));
    if (const auto format = ParseFileFormat(settings); !format.ok()) {
      return table.Problem(key, MessageOf(format.status()));
    }
  }
  return settings;
}

}  // namespace deltaq::files
