#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "deltaq/batch.h"

namespace deltaq::text {

enum class OutputFormat : uint8_t {
  // RecordReader reads these two back unchanged, without options.
  kCsv,
  kJsonLines,
  // Text that a spreadsheet would take for a formula, a number or a date gets a
  // leading apostrophe.
  kSpreadsheet,
};

// Appends what a file starts with, even one without records.
void AppendHeader(OutputFormat format, const Schema& schema, std::string& out);

// Appends a line for each record.
void AppendRecords(OutputFormat format, const RecordBatch& batch,
                   std::string& out);

// Appends one cell of CSV, in quotes if it is empty or needs them.
void AppendCsvText(std::string_view text, std::string& out);

// Appends UTF-8 text in quotes, with the escapes that JSON and TOML share.
void AppendJsonString(std::string_view text, std::string& out);

}  // namespace deltaq::text
