// RecordBatch::AddColumns. Each common pair of a field's type and a C++ type
// has a loop of its own. All others are added cell by cell.

#include <algorithm>

#include "deltaq/batch.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/column_add.h"
#include "model/batch/internals.h"

namespace deltaq {
namespace {

size_t CountOf(const auto& values) { return values.size(); }
size_t CountOf(const Decimals& values) { return values.units.size(); }
size_t CountOf(const Days& values) { return values.since_1970.size(); }

Cell CellAt(const auto& values, size_t index) { return values[index]; }
Cell CellAt(const Decimals& values, size_t index) {
  return Decimal{values.units[index], values.scale};
}
Cell CellAt(const Days& values, size_t index) {
  return absl::CivilDay(1970, 1, 1) + values.since_1970[index];
}

// Adds values to a column that has no nulls. Each call returns false, and adds
// nothing, unless all values can be stored without a closer look.
class WholeColumn {
 public:
  WholeColumn(const FieldType& type, Column& column)
      : type_(type),
        is_narrow_(Internals::layout(column) == Internals::Layout::kNumber),
        words_(Internals::words(column)),
        chars_(Internals::chars(column)) {}

  template <typename Other>
  bool Add(const Other& /*values*/) {
    return false;
  }
  bool Add(std::span<const std::string_view> texts) { return AddTexts(texts); }
  bool Add(std::span<const std::string> texts) { return AddTexts(texts); }
  bool Add(std::span<const int64_t> numbers) {
    return type_.kind == Kind::kNumc ? AddDigits(numbers)
                                     : AddIf(type_.kind == Kind::kInt, numbers);
  }
  bool Add(const Decimals& decimals) {
    return AddIf(type_.kind == Kind::kDecimal && is_narrow_ &&
                     decimals.scale == type_.scale,
                 decimals.units);
  }
  bool Add(const Days& days) {
    return AddIf(type_.kind == Kind::kDate, days.since_1970);
  }

 private:
  bool AddIf(bool fits, auto numbers) {
    if (fits) {
      std::ranges::copy(numbers, words_.Extend(numbers.size()));
    }
    return fits;
  }

  bool AddTexts(auto texts) {
    if (type_.kind != Kind::kText && type_.kind != Kind::kBytes) {
      return false;
    }
    const size_t begin = chars_.size();
    size_t end = begin;
    for (int64_t* word = words_.Extend(texts.size());
         const auto& text : texts) {
      end += text.size();
      *word++ = static_cast<int64_t>(end);
    }
    for (char* out = chars_.Extend(end - begin); const auto& text : texts) {
      out = std::copy_n(text.data(), text.size(), out);
    }
    return true;
  }

  bool AddDigits(std::span<const int64_t> numbers) {
    const size_t width = type_.length;
    if (width == 0 || width > kInt64Digits) {
      return false;
    }
    const auto limit = static_cast<uint64_t>(kPowersOfTen[width]);
    if (std::ranges::any_of(
            numbers, [limit](uint64_t number) { return number >= limit; })) {
      return false;
    }
    size_t end = chars_.size();
    chars_.Extend(numbers.size() * width);
    char* const digits = chars_.data();
    for (int64_t* word = words_.Extend(numbers.size());
         const int64_t number : numbers) {
      WriteDigits(number, width, digits + end);
      end += width;
      *word++ = static_cast<int64_t>(end);
    }
    return true;
  }

  const FieldType& type_;
  const bool is_narrow_;
  internal::Words& words_;
  internal::Chars& chars_;
};

size_t CountOfCells(const ColumnCells& cells) {
  return std::visit([](const auto& values) { return CountOf(values); },
                    cells.values);
}

absl::Status CheckShape(const Schema& schema,
                        std::span<const ColumnCells> columns) {
  if (columns.size() != schema.size()) {
    return Error(Reason::kInvalidRecord,
                 fmt::format("there are {} columns for {} fields",
                             columns.size(), schema.size()));
  }
  for (size_t field = 0; field < columns.size(); ++field) {
    const size_t wanted = CountOfCells(columns[0]);
    const size_t values = CountOfCells(columns[field]);
    const size_t nulls = columns[field].nulls.size();
    if (values != wanted || (nulls != 0 && nulls != wanted)) {
      return Error(
          Reason::kInvalidRecord,
          fmt::format("field {} has {} {}, but {} has {} values",
                      schema[field].name, values != wanted ? values : nulls,
                      values != wanted ? "values" : "marks for null",
                      schema[0].name, wanted));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RecordBatch::AddColumns(RecordMode mode,
                                     std::span<const ColumnCells> columns) {
  if (absl::Status shape = CheckShape(*schema_, columns); !shape.ok()) {
    return shape;
  }
  const size_t count = columns.empty() ? 0 : CountOfCells(columns[0]);
  for (size_t field = 0; field < columns.size(); ++field) {
    const FieldType& type = (*schema_)[field].type;
    const std::span<const uint8_t> nulls = columns[field].nulls;
    Column& column = columns_[field];
    const auto add = [&](const auto& values) {
      if (nulls.empty() && !column.has_nulls() &&
          WholeColumn(type, column).Add(values)) {
        return;
      }
      for (size_t i = 0; i < count; ++i) {
        const bool is_null = !nulls.empty() && nulls[i] != 0;
        column.AddCell(type, is_null ? Cell() : CellAt(values, i));
      }
    };
    std::visit(add, columns[field].values);
  }
  modes_.insert(modes_.end(), count, mode);
  return absl::OkStatus();
}

}  // namespace deltaq
