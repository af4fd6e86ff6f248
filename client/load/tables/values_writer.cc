#include <algorithm>

#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "client/load/tables/row_limits.h"
#include "client/load/tables/statements.h"
#include "client/load/tables/writer.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

constexpr size_t kParametersPerStatement = 2000;

// Returns how many records, from `first` on, go into one statement.
size_t RowsOfStatement(const RecordBatch& records, size_t first, size_t width) {
  const size_t most =
      std::min(kParametersPerStatement / width, records.size() - first);
  size_t rows = 1;
  for (size_t bytes = records.RecordBytes(first); rows < most; ++rows) {
    bytes += records.RecordBytes(first + rows);
    if (bytes > kStatementBytes) {
      break;
    }
  }
  return rows;
}

class ManyRowsWriter final : public Writer {
 public:
  ManyRowsWriter(sql::Connection& db, const Layout& layout)
      : db_(db), layout_(layout) {}

  absl::Status Append(const RecordBatch& records,
                      const Origin& origin) override {
    return Insert(records, origin, false);
  }

  absl::Status Delete(const RecordBatch& keys) override {
    return DeleteEach(db_, layout_, keys);
  }

  absl::Status Upsert(const RecordBatch& records) override {
    return Insert(records, {}, true);
  }

 private:
  absl::Status Insert(const RecordBatch& records, const Origin& origin,
                      bool upsert) {
    const size_t width = layout_.columns.size();
    for (size_t first = 0, rows = 0; first < records.size(); first += rows) {
      rows = RowsOfStatement(records, first, width);
      BoundValues values(db_.dialect());
      for (size_t record = first; record < first + rows; ++record) {
        DQ_TRY(values.AddRecord(layout_.columns, records, record, origin));
      }
      const std::string clause = ValuesClause(db_, width, rows);
      DQ_TRY(db_.Run(
          upsert ? db_.dialect().Upsert(db_, layout_.Definition(), clause)
                 : InsertInto(db_, layout_) + " " + clause,
          values.parameters()));
    }
    return absl::OkStatus();
  }

  sql::Connection& db_;
  const Layout& layout_;
};

}  // namespace

std::unique_ptr<Writer> ValuesWriter(sql::Connection& db,
                                     const Layout& layout) {
  return std::make_unique<ManyRowsWriter>(db, layout);
}

}  // namespace deltaq::load
