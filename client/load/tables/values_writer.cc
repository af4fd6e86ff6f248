#include <algorithm>

#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "client/load/tables/statements.h"
#include "client/load/tables/writer.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

constexpr size_t kParametersPerStatement = 2000;

class ManyRows final : public Writer {
 public:
  ManyRows(sql::Connection& db, const Layout& layout)
      : db_(db), layout_(layout) {}

  absl::Status Append(const RecordBatch& records,
                      const Origin& origin) override {
    return Insert(records, origin, "");
  }

  absl::Status Delete(const RecordBatch& keys) override {
    return DeleteEach(db_, layout_, keys);
  }

  absl::Status Upsert(const RecordBatch& records) override {
    return Insert(records, {}, UpsertClause(db_, layout_));
  }

 private:
  absl::Status Insert(const RecordBatch& records, const Origin& origin,
                      std::string_view ending) {
    const size_t width = layout_.columns.size();
    const size_t most = std::max<size_t>(kParametersPerStatement / width, 1);
    for (size_t first = 0; first < records.size(); first += most) {
      const size_t rows = std::min(most, records.size() - first);
      BoundValues values(db_.dialect());
      for (size_t record = first; record < first + rows; ++record) {
        DQ_TRY(values.AddRecord(layout_.columns, records, record, origin));
      }
      DQ_TRY(db_.Run(fmt::format("{} {} {}", InsertInto(db_, layout_),
                                 ValuesClause(db_, width, rows), ending),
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
  return std::make_unique<ManyRows>(db, layout);
}

}  // namespace deltaq::load
