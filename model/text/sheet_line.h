#pragma once

// The text in which a workbook's sheet is kept while it is read, so that the
// rules for CSV's headers and totals apply to it. Each row is exactly one line,
// and each cell keeps its kind. Users never see this form.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/text/text_cell.h"

namespace deltaq::text {

inline constexpr char kSheetSeparator = ';';

// Whether one of a row's formulas adds up cells of its own column.
enum class SheetSum : uint8_t {
  kNone,
  // The rest of the row could be a record.
  kBesideValues,
  kWholeRow,
};

// Appends a row without its line end. Cells are bare, numbers, unreadable or
// repeated.
void AppendSheetLine(std::span<const TextCell> cells, SheetSum sum,
                     std::string& out);

SheetSum SumOfSheetLine(std::string_view line);

// Replaces `cells` with at least `columns` cells, which point into `line` or
// into `storage`.
void SplitSheetLine(std::string_view line, size_t columns, std::string& storage,
                    std::vector<TextCell>& cells);

}  // namespace deltaq::text
