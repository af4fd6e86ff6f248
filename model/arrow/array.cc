#include "model/arrow/array.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq::arrow {
namespace {

static_assert(std::endian::native == std::endian::little);

// A view is a length, followed by a value of up to this many bytes, or else by
// a prefix, the number of a buffer and an offset into that.
constexpr int32_t kLongestValueInView = 12;
constexpr size_t kFirstViewBuffer = 2;

Int128 LoadDecimal256(const char* bytes) {
  const auto low = Load<Int128>(bytes);
  return Load<Int128>(bytes + sizeof low) == (low < 0 ? -1 : 0)
             ? low
             : static_cast<Int128>(~Uint128{0} >> 1);
}

bool HoldsStrings(const Type& type) {
  return type.kind == Type::Kind::kText || type.kind == Type::Kind::kBinary;
}

}  // namespace

absl::Status Malformed(std::string_view problem) {
  return Error(Reason::kInvalidRecord,
               fmt::format("the Arrow data is malformed: {}", problem));
}

absl::StatusOr<Array> Array::Make(const Type& type, size_t size,
                                  int64_t null_count,
                                  std::vector<std::string_view> buffers) {
  Array array;
  array.type_ = type;
  array.size_ = size;
  array.has_nulls_ = null_count != 0 || type.layout == Type::Layout::kNone;
  array.buffers_ = std::move(buffers);
  if (size == 0 || type.layout == Type::Layout::kNone) {
    return array;
  }
  if (!array.NullsAre(null_count)) {
    return Malformed("a column's count of nulls contradicts its bitmap");
  }
  const size_t slots = type.layout == Type::Layout::kOffsets ? size + 1 : size;
  if (array.buffers_[1].size() < (type.layout == Type::Layout::kBits
                                      ? (size + 7) / 8
                                      : slots * type.width)) {
    return Malformed("a column has fewer values than its batch has rows");
  }
  if ((type.layout == Type::Layout::kOffsets && !array.OffsetsFit()) ||
      (type.layout == Type::Layout::kViews && !array.ViewsFit())) {
    return Malformed("a string lies outside its buffer");
  }
  return array;
}

bool Array::NullsAre(int64_t count) const {
  const std::string_view bits = buffers_[0];
  if (bits.empty() || bits.size() < (size_ + 7) / 8) {
    return bits.empty() && count == 0;
  }
  size_t present = 0;
  for (const char byte : bits.substr(0, size_ / 8)) {
    present += std::popcount(static_cast<uint8_t>(byte));
  }
  for (size_t row = size_ / 8 * 8; row < size_; ++row) {
    present += Bit(bits, row) ? 1 : 0;
  }
  return std::cmp_equal(size_ - present, count);
}

bool Array::OffsetsFit() const {
  int64_t previous = 0;
  bool rise = true;
  for (size_t row = 0; row <= size_; ++row) {
    rise &= std::exchange(previous, offset(row)) <= offset(row);
  }
  return rise && std::cmp_less_equal(previous, buffers_[2].size());
}

bool Array::ViewsFit() const {
  for (size_t row = 0; row < size_; ++row) {
    const auto length = Load<uint32_t>(slot(row));
    if (length <= kLongestValueInView || is_null(row)) {
      continue;
    }
    const size_t buffer = kFirstViewBuffer + Load<uint32_t>(slot(row) + 8);
    const uint64_t begin = Load<uint32_t>(slot(row) + 12);
    if (buffer >= buffers_.size() || begin + length > buffers_[buffer].size()) {
      return false;
    }
  }
  return true;
}

Int128 Array::integer(size_t row) const {
  if (type_.layout == Type::Layout::kBits) {
    return Bit(buffers_[1], row) ? 1 : 0;
  }
  const auto load = [&]<typename Signed>(Signed) -> Int128 {
    return type_.is_unsigned
               ? Int128{Load<std::make_unsigned_t<Signed>>(slot(row))}
               : Int128{Load<Signed>(slot(row))};
  };
  switch (type_.width) {
    case 1:
      return load(int8_t{});
    case 2:
      return load(int16_t{});
    case 4:
      return load(int32_t{});
    case 8:
      return load(int64_t{});
    case 16:
      return Load<Int128>(slot(row));
    default:
      return LoadDecimal256(slot(row));
  }
}

std::string_view Array::bytes(size_t row) const {
  if (type_.layout == Type::Layout::kOffsets) {
    return {characters() + offset(row), characters() + offset(row + 1)};
  }
  if (type_.layout == Type::Layout::kFixed) {
    return {slot(row), type_.width};
  }
  const auto length = Load<uint32_t>(slot(row));
  if (length <= kLongestValueInView) {
    return {slot(row) + 4, length};
  }
  return buffers_[kFirstViewBuffer + Load<uint32_t>(slot(row) + 8)].substr(
      Load<uint32_t>(slot(row) + 12), length);
}

void Dictionary::Append(Array values) {
  ends_.push_back(size() + values.size());
  parts_.push_back(std::move(values));
}

Place Dictionary::at(size_t index) const {
  const size_t part = std::ranges::upper_bound(ends_, index) - ends_.begin();
  return {&parts_[part], index - (part == 0 ? 0 : ends_[part - 1])};
}

uint64_t Batch::StringBytes(size_t begin, size_t end) const {
  uint64_t bytes = 0;
  for (const BatchColumn& column : columns) {
    const Type& type = column.array.type();
    if (begin < end && type.layout == Type::Layout::kOffsets) {
      bytes += column.array.offset(end) - column.array.offset(begin);
    } else if (HoldsStrings(type) || column.dictionary != nullptr) {
      for (size_t row = begin; row < end; ++row) {
        const Place value = column.at(row);
        if (!value.is_null() && HoldsStrings(value.array->type())) {
          bytes += value.array->bytes(value.row).size();
        }
      }
    }
  }
  return bytes;
}

}  // namespace deltaq::arrow
