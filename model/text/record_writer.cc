#include "model/text/record_writer.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "fmt/format.h"
#include "model/text/strings.h"
#include "model/types/type_ranges.h"

namespace deltaq::text {
namespace {

bool NeedsQuotes(std::string_view text) {
  return text.empty() || Trim(text).size() != text.size() ||
         text.back() == '\x1A' || std::ranges::any_of(text, [](char c) {
           return c == ',' || c == '"' || c == '\n' || c == '\r' || c == ';' ||
                  c == '|';
         });
}

// A spreadsheet leaves alone what starts with a letter, except for truth values
// and dates such as MARCH1.
bool StaysText(std::string_view text) {
  if (text.empty()) {
    return true;
  }
  // U+00C0 to U+1FFF and U+3040 to U+DFFF are letters, by and large. Full-width
  // signs and currency symbols lie outside them.
  const auto lead = static_cast<unsigned char>(text[0]);
  const bool letter = absl::ascii_isalpha(lead) ||
                      (lead >= 0xC3 && lead <= 0xE1) ||
                      (lead >= 0xE4 && lead <= 0xED) ||
                      (lead == 0xE3 && text.size() > 1 && text[1] != '\x80');
  const bool month =
      IsOneOf(text.substr(0, 3), {"jan", "feb", "mar", "apr", "may", "jun",
                                  "jul", "aug", "sep", "oct", "nov", "dec"}) &&
      std::ranges::any_of(text, IsDigit);
  return letter && !month && !IsOneOf(Trim(text), {"true", "false"});
}

void AppendSpreadsheetText(std::string_view text, std::string& out) {
  // Where cells end at semicolons or tabs, a spreadsheet cuts the text there,
  // quotes or not, so what follows is guarded too.
  std::string guarded = StaysText(text) ? "" : "'";
  bool after_cut = false;
  for (const char c : text) {
    if (after_cut && (c == '=' || c == '+' || c == '-' || c == '@')) {
      guarded += '\'';
    }
    after_cut = c == ';' || c == '\t' || (after_cut && c == '"');
    guarded += c;
  }
  AppendCsvText(guarded, out);
}

void AppendCsvRecords(const RecordBatch& batch, bool spreadsheet,
                      std::string& out) {
  const Schema& schema = batch.schema();
  for (size_t record = 0; record < batch.size(); ++record) {
    out += ModeName(batch.mode(record));
    for (size_t field = 0; field < schema.size(); ++field) {
      out += ',';
      const FieldType& type = schema[field].type;
      const Value value = batch.value(record, field);
      const auto* text = std::get_if<std::string_view>(&value);
      if (text != nullptr && spreadsheet) {
        AppendSpreadsheetText(FormatValue(type, value), out);
      } else if (text != nullptr &&
                 (type.kind == FieldType::Kind::kText || text->empty())) {
        AppendCsvText(*text, out);
      } else {
        FormatValue(type, value, out);
      }
    }
    out += '\n';
  }
}

void AppendJsonValue(const FieldType& type, const Value& value,
                     std::string& out) {
  if (IsNull(value)) {
    out += "null";
  } else if (type.kind == Kind::kText) {
    AppendJsonString(std::get<std::string_view>(value), out);
  } else if (type.kind == Kind::kInt || type.kind == Kind::kBool ||
             // JSON has no numbers for NaN and the infinities.
             (type.kind == Kind::kFloat && !IsExtendedValue(type, value))) {
    FormatValue(type, value, out);
  } else {
    out += '"';
    FormatValue(type, value, out);
    out += '"';
  }
}

void AppendJsonRecords(const RecordBatch& batch, std::string& out) {
  const Schema& schema = batch.schema();
  std::vector<std::string> names(schema.size(), ",");
  for (size_t field = 0; field < schema.size(); ++field) {
    AppendJsonString(schema[field].name, names[field]);
    names[field] += ':';
  }
  for (size_t record = 0; record < batch.size(); ++record) {
    out += R"({"RECORDMODE":")";
    out += ModeName(batch.mode(record));
    out += '"';
    for (size_t field = 0; field < schema.size(); ++field) {
      out += names[field];
      AppendJsonValue(schema[field].type, batch.value(record, field), out);
    }
    out += "}\n";
  }
}

}  // namespace

void AppendHeader(OutputFormat format, const Schema& schema, std::string& out) {
  if (format == OutputFormat::kJsonLines) {
    return;
  }
  const bool spreadsheet = format == OutputFormat::kSpreadsheet;
  // Without the mark, Excel takes the file for the system's code page.
  out += spreadsheet ? kByteOrderMark : "";
  out += "RECORDMODE";
  for (const Field& field : schema.fields()) {
    out += ',';
    (spreadsheet ? AppendSpreadsheetText : AppendCsvText)(field.name, out);
  }
  out += '\n';
}

void AppendRecords(OutputFormat format, const RecordBatch& batch,
                   std::string& out) {
  if (format == OutputFormat::kJsonLines) {
    AppendJsonRecords(batch, out);
  } else {
    AppendCsvRecords(batch, format == OutputFormat::kSpreadsheet, out);
  }
}

void AppendCsvText(std::string_view text, std::string& out) {
  if (!NeedsQuotes(text)) {
    out += text;
    return;
  }
  out += '"';
  for (const char c : text) {
    out.append(c == '"' ? 2 : 1, c);
  }
  out += '"';
}

void AppendJsonString(std::string_view text, std::string& out) {
  constexpr std::string_view kEscaped = "\"\\\n\r\t";
  constexpr std::string_view kLetters = "\"\\nrt";
  out += '"';
  size_t plain = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto c = static_cast<unsigned char>(text[at]);
    if (c >= 0x20 && c != '"' && c != '\\' && c != 0x7F) {
      continue;
    }
    out += text.substr(plain, at - plain);
    plain = at + 1;
    const size_t escape = kEscaped.find(text[at]);
    out += escape == std::string_view::npos
               ? fmt::format("\\u{:04x}", c)
               : std::string{'\\', kLetters[escape]};
  }
  out += text.substr(plain);
  out += '"';
}

}  // namespace deltaq::text
