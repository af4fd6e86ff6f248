#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "deltaq/cell.h"
#include "deltaq/column.h"
#include "deltaq/column_cells.h"
#include "deltaq/schema.h"

namespace deltaq {

// What a record says about its key. SAP calls it ROCANCEL.
enum class RecordMode : char {
  kAfter = ' ',
  kNew = 'N',
  kBefore = 'X',
  kReverse = 'R',
  kAdditive = 'A',
  kDelete = 'D',
  // The images of documents that count negatively. Consumers never see them.
  kNegativeAfter = 'U',
  kNegativeReverse = 'V',
  kNegativeBefore = 'W',
};

// The after image's name is empty.
std::string_view ModeName(RecordMode mode);
std::optional<RecordMode> ParseMode(std::string_view name);

// The fields of a pushed after image whose values the producer does not send,
// because they have not changed. The server takes them from its state.
struct Unchanged {
  // Field indexes, ascending, and none of the key.
  std::span<const size_t> fields;
  // The row's key has changed, and the DataSource's previous record in the LUW
  // is the deletion of its old key. The values come from that deleted row.
  bool moved = false;
};

// Records of one schema, held column by column. Values that it hands out stay
// valid until it is changed. Not thread-safe.
class RecordBatch {
 public:
  explicit RecordBatch(SchemaPtr schema);

  const Schema& schema() const { return *schema_; }
  const SchemaPtr& schema_ptr() const { return schema_; }
  size_t size() const { return modes_.size(); }
  bool empty() const { return modes_.empty(); }

  RecordMode mode(size_t record) const { return modes_[record]; }
  Value value(size_t record, size_t field) const {
    return columns_[field].at(record);
  }
  const Column& column(size_t field) const { return columns_[field]; }

  // A value as its type in Cell, or nullopt for null: Get<Decimal>(record, 3).
  // Throws std::bad_variant_access if the field reads as another type.
  template <typename T>
  std::optional<T> Get(size_t record, size_t field) const {
    if (columns_[field].is_null(record)) {
      return std::nullopt;
    }
    return std::get<T>(ToCell((*schema_)[field].type, value(record, field)));
  }

  // The size in memory, which is what limits and backlogs count: for a record,
  // 1, and 8 for each field (16 for a decimal of over 18 digits), and the bytes
  // of its strings. The batch's is the sum of its records'.
  size_t bytes() const;
  size_t RecordBytes(size_t record) const;

  // Appends a record given in canonical text, with nullopt for null. On an
  // error, which names the field, the batch is unchanged.
  absl::Status AddText(RecordMode mode,
                       std::span<const std::optional<std::string_view>> texts);

  // Appends a record with one value a field, each of the alternative that its
  // type calls for. The server checks that they fit. Nothing is cut or rounded:
  // a value that the batch cannot hold reads as null, and makes the server
  // refuse the LUW, naming the record and the field.
  void Add(RecordMode mode, std::span<const Value> values);

  // Appends an after image. The values of its unchanged fields are ignored, and
  // read as null.
  void AddAfterImage(std::span<const Value> values, const Unchanged& unchanged);

  // Like Add, but from typed cells:
  //   Add(RecordMode::kNew,
  //       {4711, "1000", absl::CivilDay(2026, 3, 1), Decimal{5000, 2}});
  void Add(RecordMode mode, std::initializer_list<Cell> cells);

  // Appends many records at once, from one column for each field. That is the
  // quickest way to fill a batch:
  //   AddColumns(RecordMode::kNew,
  //              {{orders}, {plants}, {Days{dates}}, {Decimals{cents, 2}}});
  // The values fare as in Add, and none may point into this batch. If the
  // columns differ in number or length, the batch is unchanged.
  absl::Status AddColumns(RecordMode mode,
                          std::span<const ColumnCells> columns);
  absl::Status AddColumns(RecordMode mode,
                          std::initializer_list<ColumnCells> columns) {
    return AddColumns(mode, std::span(columns));
  }
  // Appends records [begin, end) of a batch whose schema has the same id.
  void Append(const RecordBatch& other, size_t begin, size_t end);

  void set_mode(size_t record, RecordMode mode) { modes_[record] = mode; }
  void Reserve(size_t records);
  // Keeps the memory, so a batch is cheap to fill again.
  void Clear();

 private:
  friend struct Internals;

  void AddMisfit(RecordMode mode);

  SchemaPtr schema_;
  size_t fixed_bytes_ = 1;
  std::vector<RecordMode> modes_;
  std::vector<Column> columns_;
};

}  // namespace deltaq
