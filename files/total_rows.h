#pragma once

// Reports and SAP's list downloads mix totals with their records. A label such
// as "*" only suggests a total, so the row's numbers are checked as well.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "deltaq/value.h"
#include "model/text/text_cell.h"

namespace deltaq::files {

// The first value of a row, if it is one that totals start with.
struct TotalLabel {
  enum class Kind : uint8_t {
    // "*", "**" or "* Plant 1000".
    kAsterisks,
    // "Total" or "Summe:".
    kWord,
    // "Total EUR" or "1000 Total", but also the company "Total SA".
    kPhrase,
  };

  Kind kind;
  size_t column;
  // The number of asterisks, or 1. A total covers the rows since the last total
  // of its own or a higher level.
  size_t level;
};

std::optional<TotalLabel> FindTotalLabel(std::span<const text::TextCell> row,
                                         std::span<const std::string> titles);

// Whether every value after the label has a digit in it.
bool OnlyNumbersFollow(const TotalLabel& label,
                       std::span<const text::TextCell> row);

// Tests whether a labelled row is the sum of the rows that are given to Add.
// Text in the labelled row, such as a currency, selects the rows that count.
class SumCheck {
 public:
  SumCheck(const TotalLabel& label, std::span<const text::TextCell> row);

  void Add(std::span<const text::TextCell> row);

  // Whether each number is the sum of its column, or a value that all of the
  // rows share, and at least one is a sum.
  bool is_sum() const;
  uint64_t rows() const { return rows_; }
  bool has_number() const;
  // Whether the labelled row leaves a column empty that the other rows fill,
  // as totals do and records seldom do.
  bool has_gap() const { return has_gap_; }

 private:
  struct Column {
    std::string text;
    bool is_label = false;
    // With a decimal point and with a decimal comma, since the file's spelling
    // is not settled yet. Nullopt where that spelling does not fit.
    std::array<std::optional<Int128>, 2> number;
    std::array<std::optional<Int128>, 2> sum = {0, 0};
    bool shared_by_all = true;

    bool is_number() const { return number[0] || number[1]; }
  };

  std::vector<Column> columns_;
  uint64_t rows_ = 0;
  bool has_gap_ = false;
};

}  // namespace deltaq::files
