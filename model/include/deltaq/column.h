#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "deltaq/cell.h"
#include "deltaq/internal_buffer.h"
#include "deltaq/value.h"

namespace deltaq {

// One field's values in a batch.
class Column {
 public:
  explicit Column(const FieldType& type);

  size_t size() const {
    return layout_ == Layout::kWide ? words_.size() / 2 : words_.size();
  }

  // False only if no value is null.
  bool has_nulls() const { return !marks_.empty(); }
  bool is_null(size_t record) const {
    return has_nulls() && marks_[record] != Mark::kPresent;
  }

  Value at(size_t record) const {
    if (is_null(record)) {
      return Null{};
    }
    switch (layout_) {
      case Layout::kString:
        return text(record);
      case Layout::kFloat:
        return real(record);
      default:
        return number(record);
    }
  }

  // The quickest ways to read. Each is only for the types whose Value has its
  // result type, and reads null as zero or empty.
  Int128 number(size_t record) const {
    if (layout_ != Layout::kWide) {
      return words_[record];
    }
    return (Int128{words_[2 * record + 1]} << 64) |
           static_cast<uint64_t>(words_[2 * record]);
  }
  double real(size_t record) const {
    return std::bit_cast<double>(words_[record]);
  }
  std::string_view text(size_t record) const {
    const size_t begin = TextBegin(record);
    return {chars_.data() + begin, static_cast<size_t>(words_[record]) - begin};
  }

 private:
  friend class RecordBatch;
  friend struct Internals;

  // What `words_` holds for each record.
  enum class Layout : uint8_t {
    kNumber,  // The value.
    kWide,    // Its low half, then its high half.
    kFloat,   // Its bits.
    kString,  // Where it ends in `chars_`.
  };

  // These numbers are the package's.
  enum class Mark : uint8_t {
    kPresent = 0,
    kNull = 1,
    // The column could not hold the value that it was given. The server refuses
    // such a record.
    kMisfit = 2,
    // The server takes the value from its state: see Unchanged in batch.h.
    kUnchanged = 3,
    kUnchangedInMovedRow = 4,
  };

  size_t TextBegin(size_t record) const {
    return record == 0 ? 0 : static_cast<size_t>(words_[record - 1]);
  }

  inline void Add(const Value& value);
  inline void AddCell(const FieldType& type, const Cell& cell);
  void AddConverted(const FieldType& type, const Cell& cell);
  // Adds the cell and returns true if it needs no conversion.
  inline bool TryAdd(const FieldType& type, const Cell& cell);
  inline void AddNumber(Int128 value);
  inline void AddText(std::string_view value);
  inline void AddWord(int64_t word);
  // The slow path for text that needs padding or more memory, or that the
  // column cannot hold.
  void AddOtherText(std::string_view value);
  void AddAbsent(Mark mark, size_t count = 1);
  void Append(const Column& other, size_t begin, size_t end);
  void Truncate(size_t records);

  Layout layout_;
  // The length of a numc, or zero for any other type.
  uint32_t padded_length_;
  internal::Words words_;
  internal::Chars chars_;
  // One for each record, or none while all are present.
  std::vector<Mark> marks_;
};

}  // namespace deltaq
