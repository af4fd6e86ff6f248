#include "deltaq/column.h"

#include <algorithm>

#include "model/type_ranges.h"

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

void Column::Add(const Value& value) {
  if (const auto* string = std::get_if<std::string_view>(&value)) {
    AddText(*string);
  } else if (const auto* integer = std::get_if<Int128>(&value)) {
    AddNumber(*integer);
  } else if (IsNull(value)) {
    AddAbsent(Mark::kNull);
  } else if (layout_ == Layout::kFloat) {
    AddWord(std::bit_cast<int64_t>(std::get<double>(value)));
  } else {
    AddAbsent(Mark::kMisfit);
  }
}

void Column::AddNumber(Int128 value) {
  const auto low = static_cast<int64_t>(value);
  if (layout_ == Layout::kNumber && low == value) {
    AddWord(low);
  } else if (layout_ == Layout::kWide) {
    words_.push_back(low);
    AddWord(static_cast<int64_t>(value >> 64));
  } else {
    AddAbsent(Mark::kMisfit);
  }
}

void Column::AddText(std::string_view value) {
  if (layout_ != Layout::kString) {
    AddAbsent(Mark::kMisfit);
    return;
  }
  if (value.size() < padded_length_ && !value.empty()) {
    chars_.append(padded_length_ - value.size(), '0');
  }
  chars_.append(value);
  AddWord(static_cast<int64_t>(chars_.size()));
}

void Column::AddAbsent(Mark mark, size_t count) {
  marks_.resize(size(), Mark::kPresent);
  marks_.insert(marks_.end(), count, mark);
  words_.insert(words_.end(), layout_ == Layout::kWide ? 2 * count : count,
                static_cast<int64_t>(chars_.size()));
}

void Column::AddWord(int64_t word) {
  words_.push_back(word);
  if (has_nulls()) {
    marks_.push_back(Mark::kPresent);
  }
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
  words_.insert(words_.end(), other.words_.begin() + begin * stride,
                other.words_.begin() + end * stride);
  if (layout_ == Layout::kString) {
    const size_t from = other.TextBegin(begin);
    const auto shift = static_cast<int64_t>(chars_.size() - from);
    chars_.append(other.chars_.data() + from, other.TextBegin(end) - from);
    for (size_t i = first; i < words_.size(); ++i) {
      words_[i] += shift;
    }
  }
}

void Column::Truncate(size_t records) {
  if (layout_ == Layout::kString) {
    chars_.resize(TextBegin(records));
  }
  words_.resize(layout_ == Layout::kWide ? 2 * records : records);
  marks_.resize(std::min(marks_.size(), records));
}

}  // namespace deltaq
