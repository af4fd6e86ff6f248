#include "files/total_rows.h"

#include <algorithm>

#include "model/text/number_spelling.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

constexpr std::array<char, 2> kDecimalSeparators = {'.', ','};

bool IsTotalWord(std::string_view word) {
  text::ConsumeLast(word, ":");
  // This runs for every row, and most first values end in a digit.
  return !word.empty() && !text::IsDigit(word.back()) &&
         text::IsOneOf(word, {"total", "totals", "grand total", "subtotal",
                              "sum", "summe", "zwischensumme", "gesamt",
                              "gesamtsumme", "gesamtergebnis", "ergebnis"});
}

// In units of 10^-12, which is finer than any list prints.
std::optional<Int128> ListedNumber(std::string_view spelled, char separator) {
  constexpr FieldType kExact{FieldType::Kind::kDecimal, 38, 12};
  const auto number = text::SplitNumber(spelled, separator);
  if (!number) {
    return std::nullopt;
  }
  std::string plain;
  std::string buffer;
  text::AppendPlain(*number, plain);
  const absl::StatusOr<Value> value = ParseValue(kExact, plain, buffer);
  return value.ok() ? std::optional(std::get<Int128>(*value)) : std::nullopt;
}

}  // namespace

std::optional<TotalLabel> FindTotalLabel(std::span<const text::TextCell> row,
                                         std::span<const std::string> titles) {
  for (size_t column = 0; column < std::min(row.size(), titles.size());
       ++column) {
    const std::string_view value = text::Trim(row[column].text);
    if (value.empty()) {
      continue;
    }
    const size_t stars = std::min(value.find_first_not_of('*'), value.size());
    if (stars > 0) {
      // Lists put their asterisks at the left edge.
      const bool at_edge =
          std::ranges::all_of(titles.first(column), &std::string::empty);
      if (at_edge && (stars == value.size() || value[stars] == ' ')) {
        return TotalLabel{TotalLabel::Kind::kAsterisks, column, stars};
      }
    } else if (IsTotalWord(value)) {
      return TotalLabel{TotalLabel::Kind::kWord, column, 1};
    } else if (const size_t space = value.find(' ');
               space != std::string_view::npos &&
               (IsTotalWord(value.substr(0, space)) ||
                IsTotalWord(value.substr(value.rfind(' ') + 1)))) {
      return TotalLabel{TotalLabel::Kind::kPhrase, column, 1};
    }
    break;
  }
  return std::nullopt;
}

bool OnlyNumbersFollow(const TotalLabel& label,
                       std::span<const text::TextCell> row) {
  return std::ranges::all_of(
      row.subspan(label.column + 1), [](const text::TextCell& cell) {
        return text::Trim(cell.text).empty() ||
               std::ranges::any_of(cell.text, text::IsDigit);
      });
}

SumCheck::SumCheck(const TotalLabel& label, std::span<const text::TextCell> row)
    : columns_(row.size()) {
  for (size_t i = 0; i < row.size(); ++i) {
    Column& column = columns_[i];
    column.text = text::Trim(row[i].text);
    column.is_label = i == label.column || IsTotalWord(column.text);
    for (size_t way = 0; way < 2 && !column.is_label; ++way) {
      column.number[way] = ListedNumber(column.text, kDecimalSeparators[way]);
    }
  }
}

void SumCheck::Add(std::span<const text::TextCell> row) {
  columns_.resize(std::max(columns_.size(), row.size()));
  const auto value_at = [&](size_t i) {
    return i < row.size() ? text::Trim(row[i].text) : std::string_view();
  };
  bool selected = true;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    has_gap_ |= column.text.empty() && !value_at(i).empty();
    selected &= column.text.empty() || column.is_label || column.is_number() ||
                column.text == value_at(i);
  }
  if (!selected) {
    return;
  }
  ++rows_;
  for (size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    const std::string_view value = value_at(i);
    column.shared_by_all &= value == column.text;
    for (size_t way = 0; way < 2; ++way) {
      std::optional<Int128>& sum = column.sum[way];
      if (!column.number[way] || !sum || value.empty()) {
        continue;
      }
      const auto term = ListedNumber(value, kDecimalSeparators[way]);
      if (!term || __builtin_add_overflow(*sum, *term, &*sum)) {
        sum.reset();
      }
    }
  }
}

bool SumCheck::is_sum() const {
  for (size_t way = 0; way < 2 && rows_ > 0; ++way) {
    const auto sums_up = [&](const Column& column) {
      return column.number[way] && column.number[way] == column.sum[way];
    };
    if (std::ranges::any_of(columns_, sums_up) &&
        std::ranges::all_of(columns_, [&](const Column& column) {
          return !column.is_number() || sums_up(column) || column.shared_by_all;
        })) {
      return true;
    }
  }
  return false;
}

bool SumCheck::has_number() const {
  return std::ranges::any_of(columns_, &Column::is_number);
}

}  // namespace deltaq::files
