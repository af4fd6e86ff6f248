#include "client/load/transform/kept_rows.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "client/load/tables/statements.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/rules/stamps.h"

namespace deltaq::load {
namespace {

// Returns the records of each key, in their order.
std::vector<std::vector<size_t>> RecordsByKey(const RecordBatch& rows) {
  absl::flat_hash_map<std::string, size_t> numbers;
  std::vector<std::vector<size_t>> records;
  for (size_t record = 0; record < rows.size(); ++record) {
    std::string key;
    AppendKey(rows, record, key);
    const auto [entry, is_new] =
        numbers.emplace(std::move(key), records.size());
    if (is_new) {
      records.emplace_back();
    }
    records[entry->second].push_back(record);
  }
  return records;
}

std::vector<Value> ValuesOf(const RecordBatch& rows, size_t record) {
  std::vector<Value> values(rows.schema().size());
  for (size_t field = 0; field < values.size(); ++field) {
    values[field] = rows.value(record, field);
  }
  return values;
}

// The UPDATE that ends versions. Its WHERE clause is the caller's.
class Closing {
 public:
  static constexpr size_t kParameters = 4;

  Closing(const sql::Connection& db, const Layout& layout,
          const Mapping& mapping)
      : number_(layout.columns[*mapping.Own(kPositionField)]),
        time_(layout.columns[*mapping.Own(kValidToColumn)]),
        // A clock may go back, but no version ends before it begins.
        statement_(fmt::format(
            "UPDATE {0} SET {1} = {5}, {2} = {6}, {3} = CASE WHEN {4} > {7} "
            "THEN {4} ELSE {8} END ",
            QuoteTable(db, layout.name), db.Quote(kClosingRequestColumn),
            db.Quote(kClosingRecordColumn), db.Quote(kValidToColumn),
            db.Quote(kValidFromColumn), db.Placeholder(1), db.Placeholder(2),
            db.Placeholder(3), db.Placeholder(4))) {}

  const std::string& statement() const { return statement_; }

  absl::Status AddParameters(RequestId request, uint64_t record,
                             const Value& time, BoundValues& values) const {
    DQ_TRY(values.Add(number_, Int128{Number(request)}));
    DQ_TRY(values.Add(number_, Int128{record}));
    DQ_TRY(values.Add(time_, time));
    return values.Add(time_, time);
  }

 private:
  const TableColumn& number_;
  const TableColumn& time_;
  std::string statement_;
};

// Closes the stored version of each key, with the first of its records.
absl::Status CloseStoredVersions(SqlTarget& target, const Mapping& mapping,
                                 const Closer& closer, const RecordBatch& rows,
                                 const std::vector<std::vector<size_t>>& keys) {
  DQ_ASSIGN(sql::Connection* const db, target.Session());
  const Layout& layout = target.PreparedLayout(mapping.table_view.source());
  const std::vector<TableColumn> key_columns = layout.KeyColumns();
  const size_t position = *mapping.Own(kPositionField);
  const size_t valid_from = *mapping.Own(kValidFromColumn);
  const Closing closing(*db, layout, mapping);
  BoundValues values(db->dialect());
  for (const std::vector<size_t>& records : keys) {
    const size_t first = records.front();
    DQ_TRY(closing.AddParameters(closer.request, closer.preceding + first + 1,
                                 rows.value(first, valid_from), values));
    DQ_TRY(values.AddRecord(key_columns, rows, first));
    DQ_TRY(values.Add(layout.columns[position], rows.value(first, position)));
    DQ_TRY(
        values.Add(layout.columns[valid_from], rows.value(first, valid_from)));
  }
  const size_t width = Closing::kParameters + key_columns.size() + 2;
  // A version with the same stamp is from an earlier package, and is replaced.
  return db->ExecuteMany(
      fmt::format("{}{} AND ({} <> {} OR {} <> {})", closing.statement(),
                  WhereKey(*db, key_columns, Closing::kParameters),
                  db->Quote(kPositionField), db->Placeholder(width - 1),
                  db->Quote(kValidFromColumn), db->Placeholder(width)),
      width, values.parameters());
}

absl::StatusOr<bool> HasRow(sql::Connection& db, const Layout& layout,
                            std::string_view condition) {
  DQ_ASSIGN(const auto count,
            db.Fetch(fmt::format("SELECT COUNT(*) FROM {} WHERE {}",
                                 QuoteTable(db, layout.name), condition)));
  return count.at(0).at(0) != "0";
}

absl::Status MarkStoredRows(SqlTarget& target, const Mapping& mapping,
                            const RecordBatch& rows) {
  DQ_ASSIGN(sql::Connection* const db, target.Session());
  const Layout& layout = target.PreparedLayout(mapping.table_view.source());
  const std::vector<TableColumn> key_columns = layout.KeyColumns();
  // The mark, and the position if the table has one.
  const std::vector<TableColumn> own(
      layout.columns.begin() + static_cast<ptrdiff_t>(mapping.columns.size()),
      layout.columns.begin() + static_cast<ptrdiff_t>(rows.schema().size()));
  std::vector<std::string> assignments;
  assignments.reserve(own.size());
  for (const TableColumn& column : own) {
    assignments.push_back(db->Quote(column.name) + " = " +
                          db->Placeholder(assignments.size() + 1));
  }
  BoundValues values(db->dialect());
  for (size_t record = 0; record < rows.size(); ++record) {
    DQ_TRY(values.AddRecord(own, rows, record));
    DQ_TRY(values.AddRecord(key_columns, rows, record));
    DQ_TRY(values.Add(own.front(), Int128{0}));
  }
  const size_t width = own.size() + key_columns.size() + 1;
  return db->ExecuteMany(
      fmt::format("UPDATE {} SET {} {} AND {} = {}",
                  QuoteTable(*db, layout.name), fmt::join(assignments, ", "),
                  WhereKey(*db, key_columns, own.size()),
                  db->Quote(kDeletedColumn), db->Placeholder(width)),
      width, values.parameters());
}

}  // namespace

absl::Status WriteVersions(SqlTarget& target, const Mapping& mapping,
                           const Closer& closer, const RecordBatch& rows) {
  const std::vector<std::vector<size_t>> keys = RecordsByKey(rows);
  if (!closer.finds_none) {
    DQ_TRY(CloseStoredVersions(target, mapping, closer, rows, keys));
  }
  const size_t position = *mapping.Own(kPositionField);
  const size_t valid_from = *mapping.Own(kValidFromColumn);
  NetChanges changes{RecordBatch(rows.schema_ptr()),
                     RecordBatch(rows.schema_ptr()),
                     /*written_are_new=*/true};
  for (const std::vector<size_t>& records : keys) {
    for (size_t i = 0; i + 1 < records.size(); ++i) {
      const size_t next = records[i + 1];
      std::vector<Value> version = ValuesOf(rows, records[i]);
      if (rows.mode(records[i]) == RecordMode::kDelete ||
          (version[position] == rows.value(next, position) &&
           version[valid_from] == rows.value(next, valid_from))) {
        continue;
      }
      version[*mapping.Own(kValidToColumn)] =
          std::max(version[valid_from], rows.value(next, valid_from));
      version[*mapping.Own(kClosingRequestColumn)] =
          Int128{Number(closer.request)};
      version[*mapping.Own(kClosingRecordColumn)] =
          Int128{closer.preceding + next + 1};
      changes.written.Add(RecordMode::kAfter, version);
    }
    const size_t last = records.back();
    (rows.mode(last) == RecordMode::kDelete ? changes.deleted : changes.written)
        .Append(rows, last, last + 1);
  }
  return target.Merge(mapping.table_view, changes);
}

absl::StatusOr<bool> CloseAllVersions(SqlTarget& target, const Mapping& mapping,
                                      RequestId request, const Value& time) {
  DQ_ASSIGN(sql::Connection* const db, target.Session());
  const Layout& layout = target.PreparedLayout(mapping.table_view.source());
  const Closing closing(*db, layout, mapping);
  BoundValues values(db->dialect());
  DQ_TRY(closing.AddParameters(request, 0, time, values));
  DQ_TRY(db->Run(fmt::format("{}WHERE {} = 0", closing.statement(),
                             db->Quote(kClosingRequestColumn)),
                 values.parameters()));
  return HasRow(*db, layout, "1 = 1");
}

absl::StatusOr<bool> HasClearedValues(SqlTarget& target,
                                      const Mapping& mapping) {
  DQ_ASSIGN(sql::Connection* const db, target.Session());
  std::vector<std::string> conditions;
  for (const std::string& field :
       mapping.table_view.change().cleared_fields()) {
    conditions.push_back(db->Quote(field) + " IS NOT NULL");
  }
  if (conditions.empty()) {
    return false;
  }
  return HasRow(*db, target.PreparedLayout(mapping.table_view.source()),
                fmt::format("{} = 0 AND ({})", db->Quote(kClosingRequestColumn),
                            fmt::join(conditions, " OR ")));
}

absl::Status WriteMarkingDeleted(SqlTarget& target, const Mapping& mapping,
                                 const RecordBatch& rows) {
  const auto is_written = [&rows](size_t record) {
    return rows.mode(record) != RecordMode::kDelete;
  };
  RecordBatch marked(rows.schema_ptr());
  RecordBatch written(rows.schema_ptr());
  for (const std::vector<size_t>& records : RecordsByKey(rows)) {
    // Of several deletions in a row, the first has deleted the row.
    const auto deletion =
        std::find_if(records.rbegin(), records.rend(), is_written).base();
    if (deletion == records.end()) {
      written.Append(rows, records.back(), records.back() + 1);
      continue;
    }
    const bool is_only_deleted = deletion == records.begin();
    std::vector<Value> row =
        ValuesOf(rows, is_only_deleted ? *deletion : *(deletion - 1));
    row[*mapping.Own(kDeletedColumn)] = Int128{1};
    if (const std::optional<size_t> position = mapping.Own(kPositionField)) {
      row[*position] = rows.value(*deletion, *position);
    }
    (is_only_deleted ? marked : written).Add(RecordMode::kAfter, row);
  }
  if (!marked.empty()) {
    DQ_TRY(MarkStoredRows(target, mapping, marked));
  }
  return target.TakeRecords(mapping.table_view, written);
}

}  // namespace deltaq::load
