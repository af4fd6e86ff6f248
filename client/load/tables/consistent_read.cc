#include "client/load/tables/consistent_read.h"

#include <algorithm>

#include "base/try.h"
#include "client/load/tables/ownership.h"
#include "client/sql/drivers.h"
#include "client/sql/native_types.h"
#include "fmt/format.h"
#include "model/rules/type_changes.h"

namespace deltaq::load {
namespace {

// Whether the entry's column was loaded with this field of the view. A field
// that has only been widened keeps its values.
bool WasLoadedWith(const ColumnEntry& entry, const v1::SourceView& view,
                   const Layout& layout, size_t field) {
  const int index = static_cast<int>(field);
  const auto type = FieldType::Parse(entry.type);
  return (entry.field_id == 0 || index >= view.field_ids_size() ||
          entry.field_id == view.field_ids(index)) &&
         (!type.ok() || ChangeOfType(*type, (*layout.schema)[field].type) <=
                            TypeChange::kWider);
}

}  // namespace

ConsistentRead::ConsistentRead(std::unique_ptr<sql::Connection> db,
                               std::unique_ptr<sql::Connection> present,
                               Subscriber subscriber)
    : db_(std::move(db)),
      present_(std::move(present)),
      subscriber_(std::move(subscriber)) {}

ConsistentRead::~ConsistentRead() { db_->Rollback(); }

absl::Status ConsistentRead::AddTable(const v1::SourceView& view,
                                      Layout layout) {
  DQ_ASSIGN(std::string storage,
            present_->dialect().DescribeStorage(*present_, layout.name));
  tables_[view.source()] = {view, std::move(layout), std::move(storage)};
  return absl::OkStatus();
}

absl::StatusOr<std::optional<v1::Checkpoint>> ConsistentRead::Begin() {
  const sql::Dialect& dialect = db_->dialect();
  // Where DDL commits by itself, a loader with this lock has half-altered
  // tables.
  DQ_TRY(dialect.LockSession(*present_, subscriber_.ToString()));
  DQ_TRY(db_->Begin(sql::Access::kConsistentRead));
  // The first read of any table fixes the state of all, also in MariaDB.
  DQ_ASSIGN(checkpoint_, ReadCheckpoint(*db_, subscriber_));
  DQ_TRY(dialect.UnlockSession(*present_));
  if (dialect.traits().savepoints_release_locks) {
    DQ_TRY(db_->Run("SAVEPOINT deltaq_read"));
  }
  return checkpoint_;
}

absl::Status ConsistentRead::Scan(const std::string& source,
                                  const RowVisitor& visit) {
  Table& table = tables_.at(source);
  DQ_TRY(CheckUnaltered(table));
  absl::Status status = ScanLocked(table, visit);
  // An alteration also explains any other error.
  if (const absl::Status unaltered = CheckUnaltered(table); !unaltered.ok()) {
    status = unaltered;
  }
  // Otherwise a loader could not alter the table until the read ends.
  if (db_->dialect().traits().savepoints_release_locks) {
    status.Update(db_->Run("ROLLBACK TO SAVEPOINT deltaq_read"));
  }
  return status;
}

absl::Status ConsistentRead::ScanLocked(Table& table, const RowVisitor& visit) {
  DQ_TRY(CheckContent(table));
  DQ_TRY(db_->dialect().LockTable(*db_, table.layout.name).status());
  DQ_TRY(CheckUnaltered(table));
  return ScanTable(*db_, table.layout, visit);
}

absl::Status ConsistentRead::CheckUnaltered(const Table& table) {
  DQ_ASSIGN(const std::string storage,
            present_->dialect().DescribeStorage(*present_, table.layout.name));
  return storage == table.storage
             ? absl::OkStatus()
             : sql::DatabaseError(
                   sql::Trouble::kBusy,
                   fmt::format("table {} was altered after the read began",
                               table.layout.name));
}

absl::Status ConsistentRead::CheckContent(Table& table) {
  Layout& layout = table.layout;
  if (!checkpoint_) {
    return LostTable(subscriber_, layout, "has never been loaded");
  }
  const RequestId init{checkpoint_->init()};
  DQ_TRY(CheckHoldsInit(*db_, subscriber_, table.view, layout, init));
  DQ_ASSIGN(const auto actual, db_->dialect().ListColumns(*db_, layout.name));
  DQ_ASSIGN(const auto entries, FindColumnEntries(*db_, layout.name));
  for (TableColumn& column : layout.columns) {
    const sql::ResultColumn* found =
        FindColumn(db_->dialect(), actual, column.name);
    const auto holds_another_field = [&](const ColumnEntry& entry) {
      return column.content == TableColumn::Content::kField &&
             entry.init == init && entry.column == found->name &&
             !WasLoadedWith(entry, table.view, layout, column.field);
    };
    if (found == nullptr || std::ranges::any_of(entries, holds_another_field)) {
      return sql::DatabaseError(
          sql::Trouble::kBusy, fmt::format("column {} of table {} has not been "
                                           "loaded as its field is defined now",
                                           column.name, layout.name));
    }
    if (!column.native_type.empty() && !sql::HasNativeType(*found, column)) {
      column.native_type.clear();
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq::load
