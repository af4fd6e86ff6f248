// The steps of an alteration that wait for the request's transaction or its
// commit.

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/load/tables/alteration.h"
#include "client/load/tables/column_changes.h"
#include "deltaq/errors.h"

namespace deltaq::load {

absl::Status CompleteAlteration(sql::Connection& db, const TableDemand& demand,
                                const Layout& layout, RequestId init,
                                std::vector<ColumnEntry>& entries) {
  std::vector<sql::ColumnDef> cleared;
  std::set<std::string> loaded;
  const bool ignores_case = !db.dialect().traits().case_sensitive_columns;
  const auto folded = [&](const std::string& name) {
    return ignores_case ? absl::AsciiStrToLower(name) : name;
  };
  for (const TableColumn& column : layout.columns) {
    loaded.insert(folded(column.name));
    if (IsClearedBy(demand, layout, column)) {
      cleared.push_back(column);
    }
  }
  if (demand.deletes_rows) {
    DQ_TRY(db.dialect().DeleteAllRows(db, layout.name));
  } else if (!cleared.empty()) {
    DQ_TRY(db.dialect().ClearColumns(db, layout.name, cleared));
  }

  std::vector<ColumnEntry> completed = entries;
  for (ColumnEntry& entry : completed) {
    entry.init = init;
    if (loaded.contains(folded(entry.column))) {
      entry.loaded_as = entry.column;
      continue;
    }
    entry.removed = entry.removed || IsRemovedBy(demand, layout, entry);
    // A field may yet take over a column that a user has added.
    if (entry.field_id != 0 || entry.loaded_as != entry.column ||
        WasLoadedAsAny(entry, demand.view.change().removed_fields())) {
      entry.loaded_as.clear();
    }
  }
  if (completed != entries) {
    DQ_TRY(StoreColumnEntries(db, layout.name, completed));
    entries = std::move(completed);
  }
  return absl::OkStatus();
}

absl::Status DropRemovedColumns(sql::Connection& db,
                                const sql::TableName& table,
                                std::vector<ColumnEntry>& entries,
                                const Notify& notify) {
  if (std::ranges::none_of(entries, &ColumnEntry::removed)) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const auto actual, db.dialect().ListColumns(db, table));
  std::vector<ColumnEntry> kept;
  for (const ColumnEntry& entry : entries) {
    // A column that is on its way to another name is dropped after that.
    if (!entry.removed ||
        FindColumn(db.dialect(), actual, NameWhileMoving(entry)) != nullptr) {
      kept.push_back(entry);
    } else if (FindColumn(db.dialect(), actual, entry.column) != nullptr) {
      const absl::Status dropped =
          ColumnObstacle(db.dialect().DropColumn(db, table, entry.column),
                         "drop", table, entry.column);
      if (!dropped.ok()) {
        notify(MessageOf(dropped));
        kept.push_back(entry);
      }
    }
  }
  entries = std::move(kept);
  return StoreAtomically(
      db, [&] { return StoreColumnEntries(db, table, entries); });
}

}  // namespace deltaq::load
