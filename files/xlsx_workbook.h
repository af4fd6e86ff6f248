#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "files/expansion.h"
#include "files/input_file.h"
#include "files/xlsx_numbers.h"
#include "files/xlsx_strings.h"

namespace deltaq::files {

// One sheet of an .xlsx file, with all that gives its cells their meaning.
struct Workbook {
  // `sheet` is a name in any letter case. If it is empty, exactly one visible
  // sheet must have data.
  static absl::StatusOr<Workbook> Open(const InputFile& file,
                                       std::string_view sheet,
                                       const ExpansionLimit& limit);

  std::string sheet_name;
  // Where the sheet lies in the archive.
  std::string sheet_path;
  DateSystem dates;
  // The program that wrote the file has left its formulas to the next one that
  // opens it. Some such programs store 0 as each result.
  bool awaits_calculation = false;
  // By the number of a cell's style.
  std::vector<NumberFormat> formats;
  SharedStrings strings;
};

}  // namespace deltaq::files
