#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "client/load/tables/statements.h"
#include "client/load/tables/writer.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/types/arithmetic.h"

namespace deltaq::load {
namespace {

class RowByRowWriter final : public Writer {
 public:
  // `on_conflict` follows the words INSERT and UPDATE.
  RowByRowWriter(sql::Connection& db, const Layout& layout,
                 std::string_view on_conflict)
      : db_(db),
        layout_(layout),
        keys_(layout.KeyColumns()),
        insert_(InsertInto(db, layout, on_conflict) + " " +
                ValuesClause(db, layout.columns.size(), 1)) {
    std::vector<std::string> assignments;
    for (const TableColumn& column : layout.columns) {
      if (!column.key || keys_.size() == layout.columns.size()) {
        assigned_.push_back(column);
        assignments.push_back(db.Quote(column.name) + " = ?");
      }
      if (column.summed) {
        sums_.push_back(column);
      }
    }
    const std::string table = QuoteTable(db, layout.name);
    update_ = fmt::format("UPDATE{} {} SET {} {}", on_conflict, table,
                          fmt::join(assignments, ", "), WhereKey(db, keys_));
    std::vector<std::string> selected;
    for (const auto* columns : {&sums_, &keys_}) {
      for (const TableColumn& column : *columns) {
        selected.push_back(db.dialect().SelectExactly(db, column));
      }
    }
    select_ = fmt::format("SELECT {} FROM {} {}", fmt::join(selected, ", "),
                          table, WhereKey(db, keys_));
  }

  absl::Status Append(const RecordBatch& records,
                      const Origin& origin) override {
    BoundValues values(db_.dialect());
    for (size_t record = 0; record < records.size(); ++record) {
      DQ_TRY(values.AddRecord(layout_.columns, records, record, origin));
    }
    return db_.ExecuteMany(insert_, layout_.columns.size(),
                           values.parameters());
  }

  absl::Status Delete(const RecordBatch& keys) override {
    return DeleteEach(db_, layout_, keys);
  }

  absl::Status Upsert(const RecordBatch& records) override {
    for (size_t record = 0; record < records.size(); ++record) {
      DQ_ASSIGN(const bool updated, Update(records, record));
      if (!updated) {
        BoundValues values(db_.dialect());
        DQ_TRY(values.AddRecord(layout_.columns, records, record));
        DQ_TRY(db_.Run(insert_, values.parameters()));
      }
    }
    return absl::OkStatus();
  }

 private:
  // Updates the row with the record's key. Returns false if there is none.
  absl::StatusOr<bool> Update(const RecordBatch& records, size_t record) {
    std::vector<sql::Connection::Row> stored;
    if (!sums_.empty() || !db_.dialect().traits().update_counts_matches) {
      BoundValues key(db_.dialect());
      DQ_TRY(key.AddRecord(keys_, records, record));
      DQ_ASSIGN(stored, db_.Fetch(select_, key.parameters()));
      if (stored.empty()) {
        return false;
      }
      DQ_TRY(CheckSameKey(stored[0], records, record));
    }
    BoundValues values(db_.dialect());
    size_t next_sum = 0;
    for (const TableColumn& column : assigned_) {
      Value value = ValueFor(column, records, record);
      if (column.summed) {
        DQ_ASSIGN(value, AddTo(stored[0][next_sum++], column, records, record));
      }
      DQ_TRY(values.Add(column, value));
    }
    DQ_TRY(values.AddRecord(keys_, records, record));
    DQ_ASSIGN(const int64_t changed, db_.Execute(update_, values.parameters()));
    return changed > 0 || !stored.empty();
  }

  // A collation may match the row of a key that differs in case or in spaces.
  absl::Status CheckSameKey(const sql::Connection::Row& stored,
                            const RecordBatch& records, size_t record) const {
    for (size_t i = 0; i < keys_.size(); ++i) {
      const TableColumn& key = keys_[i];
      const std::optional<std::string>& cell = stored[sums_.size() + i];
      if (key.type.kind == FieldType::Kind::kText &&
          cell != FormatValue(key.type, ValueFor(key, records, record))) {
        return Error(Reason::kUnsupported,
                     fmt::format("table {}, {}: the database treats this key "
                                 "and {}='{}' as one. "
                                 "Give the column a binary collation",
                                 layout_.name, DescribeKey(records, record),
                                 key.name, cell.value_or("")));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Value> AddTo(const std::optional<std::string>& cell,
                              const TableColumn& column,
                              const RecordBatch& records, size_t record) const {
    const auto refusal = [&](Reason reason, std::string_view problem) {
      return Error(
          reason,
          fmt::format("table {}, {}: the sum of {} {}", layout_.name,
                      DescribeKey(records, record), column.name, problem));
    };
    std::string buffer;
    const auto before = ParseValue(column.type, cell.value_or(""), buffer);
    if (!before.ok()) {
      return refusal(
          Reason::kMismatch,
          fmt::format("was changed to '{}'; `deltaq verify --repair` "
                      "corrects that",
                      *cell));
    }
    const auto sum =
        Sum(column.type, *before, ValueFor(column, records, record));
    if (!sum) {
      return refusal(Reason::kLimitExceeded,
                     fmt::format("overflows {}. Give the field more digits if "
                                 "it can have more, and load again",
                                 column.type.ToString()));
    }
    return *sum;
  }

  sql::Connection& db_;
  const Layout& layout_;
  std::vector<TableColumn> keys_;
  std::vector<TableColumn> assigned_;
  std::vector<TableColumn> sums_;
  std::string insert_;
  std::string update_;
  // Selects a row's sums, and then its key.
  std::string select_;
};

}  // namespace

std::unique_ptr<Writer> RowWriter(sql::Connection& db, const Layout& layout,
                                  bool hides_conflicts) {
  return std::make_unique<RowByRowWriter>(
      db, layout,
      hides_conflicts ? db.dialect().traits().abort_on_conflict : "");
}

}  // namespace deltaq::load
