#pragma once

// The columns of an Arrow record batch, read in place.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/value.h"

namespace deltaq::arrow {

struct Type {
  enum class Kind : uint8_t {
    kNull,
    kBool,
    kInteger,
    kFloat,
    kDecimal,
    kDate,
    kTime,
    kTimestamp,
    kText,
    kBinary,
  };
  enum class Layout : uint8_t { kNone, kBits, kFixed, kOffsets, kViews };

  bool operator==(const Type&) const = default;

  Kind kind = Kind::kNull;
  Layout layout = Layout::kNone;
  // The bytes of one value, offset or view.
  size_t width = 0;
  // The decimal places of a decimal, or of the seconds of a time or timestamp.
  int places = 0;
  bool is_unsigned = false;
  bool has_zone = false;
};

// Reads a little-endian number at any alignment.
template <typename Number>
Number Load(const char* bytes) {
  Number number;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

// Returns the error for bytes that break the format.
absl::Status Malformed(std::string_view problem);

// Values of one type. It does not own its buffers.
class Array {
 public:
  // Checks all that the accessors rely on, so they are safe on any bytes.
  // REQUIRES: `buffers` has as many entries as the type's layout calls for.
  static absl::StatusOr<Array> Make(const Type& type, size_t size,
                                    int64_t null_count,
                                    std::vector<std::string_view> buffers);

  const Type& type() const { return type_; }
  size_t size() const { return size_; }

  bool has_nulls() const { return has_nulls_; }
  bool is_null(size_t row) const {
    return has_nulls_ && (buffers_.empty() || !Bit(buffers_[0], row));
  }

  // For bools, integers, decimals, dates, times and timestamps. A decimal that
  // needs more than 128 bits reads as the greatest Int128.
  Int128 integer(size_t row) const;
  // For text and binary. REQUIRES: the value is not null.
  std::string_view bytes(size_t row) const;

  // Where a value, an offset or a view lies.
  const char* slot(size_t row) const {
    return buffers_[1].data() + row * type_.width;
  }
  // These two are for Layout::kOffsets. A value ends where the next begins.
  int64_t offset(size_t row) const {
    return type_.width == 4 ? Load<int32_t>(slot(row))
                            : Load<int64_t>(slot(row));
  }
  const char* characters() const { return buffers_[2].data(); }

 private:
  static bool Bit(std::string_view bits, size_t index) {
    return (static_cast<uint8_t>(bits[index / 8]) >> index % 8 & 1) != 0;
  }

  bool NullsAre(int64_t count) const;
  bool OffsetsFit() const;
  bool ViewsFit() const;

  Type type_;
  size_t size_ = 0;
  bool has_nulls_ = false;
  std::vector<std::string_view> buffers_;
};

// One value of an array.
struct Place {
  bool is_null() const { return array->is_null(row); }

  const Array* array;
  size_t row;
};

// The values that the indexes of a column stand for.
class Dictionary {
 public:
  size_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  void Append(Array values);
  // REQUIRES: index < size().
  Place at(size_t index) const;

 private:
  std::vector<Array> parts_;
  std::vector<size_t> ends_;
};

struct BatchColumn {
  // Looks the value up, if the column has a dictionary.
  Place at(size_t row) const {
    return dictionary == nullptr || array.is_null(row)
               ? Place{&array, row}
               : dictionary->at(static_cast<size_t>(array.integer(row)));
  }

  Array array;
  // If it is set, `array` holds indexes into it.
  const Dictionary* dictionary = nullptr;
};

struct Batch {
  // Returns the bytes of text and binary values in rows [begin, end), with each
  // use of a shared value counted.
  uint64_t StringBytes(size_t begin, size_t end) const;

  size_t rows = 0;
  std::vector<BatchColumn> columns;
};

}  // namespace deltaq::arrow
