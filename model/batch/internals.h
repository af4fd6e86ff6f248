#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "deltaq/batch.h"
#include "model/batch/column_add.h"

namespace deltaq {

// The storage behind columns and batches, for the code in this folder that
// works on whole columns. Whoever changes it leaves one value for each record
// in every column, and zero or empty where a value is absent.
struct Internals {
  using Layout = Column::Layout;
  using Mark = Column::Mark;

  static Layout layout(const Column& column) { return column.layout_; }
  static auto& words(auto& column) { return column.words_; }
  static auto& chars(auto& column) { return column.chars_; }
  static auto& marks(auto& column) { return column.marks_; }
  static auto& modes(auto& batch) { return batch.modes_; }
  static auto& columns(auto& batch) { return batch.columns_; }

  // What RecordBatch::bytes() counts for each record, its strings aside.
  static size_t fixed_bytes(const RecordBatch& batch) {
    return batch.fixed_bytes_;
  }

  static void Add(Column& column, const Value& value) { column.Add(value); }
  static void AddNulls(Column& column, size_t count) {
    column.AddAbsent(Mark::kNull, count);
  }
  static void Append(Column& column, const Column& other, size_t begin,
                     size_t end) {
    column.Append(other, begin, end);
  }
};

}  // namespace deltaq
