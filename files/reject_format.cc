#include "files/reject_format.h"

#include "fmt/format.h"
#include "model/text/record_writer.h"

namespace deltaq::files {

std::string RejectHeader(const Schema& schema) {
  std::string header;
  text::AppendHeader(text::OutputFormat::kCsv, schema, header);
  header.pop_back();
  return fmt::format("{},{},{}\n", header, kRejectLineTitle,
                     kRejectReasonTitle);
}

void AppendRejectedRow(const Schema& schema, const FileRow& row,
                       std::string_view reason, std::string& out) {
  const auto unread_mode = row.unread_cells.find(schema.size());
  if (row.misshapen) {
    out += '?';
  } else if (unread_mode != row.unread_cells.end()) {
    text::AppendCsvText(unread_mode->second, out);
  } else {
    out += ModeName(row.mode.value_or(RecordMode::kAfter));
  }
  for (size_t field = 0; field < schema.size(); ++field) {
    out += ',';
    const auto unread = row.unread_cells.find(field);
    if (unread != row.unread_cells.end()) {
      text::AppendCsvText(unread->second, out);
    } else if (!IsNull(row.values[field])) {
      text::AppendCsvText(FormatValue(schema[field].type, row.values[field]),
                          out);
    }
  }
  out += fmt::format(",{},", row.line);
  text::AppendCsvText(
      row.misshapen ? fmt::format("{}. The row was: {}", reason, *row.misshapen)
                    : std::string(reason),
      out);
  out += '\n';
}

}  // namespace deltaq::files
