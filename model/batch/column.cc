#include "deltaq/column.h"

#include <algorithm>
#include <string>

#include "model/batch/column_add.h"
#include "model/types/from_cell.h"
#include "model/types/type_ranges.h"

namespace deltaq {

Column::Column(const FieldType& type)
    : layout_(Layout::kNumber),
      padded_length_(type.kind == Kind::kNumc ? type.length : 0) {
  if (IsString(type)) {
    layout_ = Layout::kString;
  } else if (type.kind == Kind::kFloat) {
    layout_ = Layout::kFloat;
  } else if (type.kind == Kind::kDecimal && type.length > kInt64Digits) {
    layout_ = Layout::kWide;
  }
}

void Column::AddConverted(const FieldType& type, const Cell& cell) {
  std::string buffer;
  if (const std::optional<Value> converted = FromCell(type, cell, buffer)) {
    Add(*converted);
  } else {
    AddAbsent(Mark::kMisfit);
  }
}

void Column::AddOtherText(std::string_view value) {
  if (layout_ != Layout::kString) {
    AddAbsent(Mark::kMisfit);
    return;
  }
  const size_t zeros =
      value.empty()
          ? 0
          : padded_length_ - std::min<size_t>(padded_length_, value.size());
  // It may be one of this column's, and so move when that grows.
  std::string copy;
  if (!chars_.HasRoom(zeros + value.size())) {
    value = copy = value;
  }
  std::ranges::copy(
      value, std::fill_n(chars_.Extend(zeros + value.size()), zeros, '0'));
  AddWord(static_cast<int64_t>(chars_.size()));
}

void Column::AddAbsent(Mark mark, size_t count) {
  marks_.resize(size(), Mark::kPresent);
  marks_.insert(marks_.end(), count, mark);
  const size_t words = layout_ == Layout::kWide ? 2 * count : count;
  std::fill_n(words_.Extend(words), words, static_cast<int64_t>(chars_.size()));
}

void Column::Append(const Column& other, size_t begin, size_t end) {
  if (other.has_nulls()) {
    marks_.resize(size(), Mark::kPresent);
    marks_.insert(marks_.end(), other.marks_.begin() + begin,
                  other.marks_.begin() + end);
  } else if (has_nulls()) {
    marks_.insert(marks_.end(), end - begin, Mark::kPresent);
  }

  const size_t first = words_.size();
  const size_t stride = layout_ == Layout::kWide ? 2 : 1;
  words_.Append(other.words_.data() + begin * stride, (end - begin) * stride);
  if (layout_ == Layout::kString) {
    const size_t from = other.TextBegin(begin);
    const auto shift = static_cast<int64_t>(chars_.size() - from);
    chars_.Append(other.chars_.data() + from, other.TextBegin(end) - from);
    for (size_t i = first; i < words_.size(); ++i) {
      words_[i] += shift;
    }
  }
}

void Column::Truncate(size_t records) {
  if (layout_ == Layout::kString) {
    chars_.Truncate(TextBegin(records));
  }
  words_.Truncate(layout_ == Layout::kWide ? 2 * records : records);
  marks_.resize(std::min(marks_.size(), records));
}

}  // namespace deltaq
