#include "client/load/tables/ownership.h"

#include <algorithm>
#include <functional>

#include "base/try.h"
#include "client/load/tables/probe.h"
#include "client/sql/declared_type.h"
#include "client/sql/drivers.h"
#include "deltaq/errors.h"
#include "deltaq/target.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

absl::Status NotOurs(const sql::TableName& table, std::string_view problem) {
  return Error(Reason::kInvalidArgument,
               fmt::format("table {} {}, so it is left alone. Name another "
                           "with --table",
                           table, problem));
}

absl::Status CheckSameUse(sql::Connection& db, const sql::TableName& table,
                          const TableEntry& entry, const TableEntry& wanted) {
  if (entry.owner != wanted.owner) {
    return NotOurs(table,
                   fmt::format("belongs to subscription {} of source system {}",
                               entry.owner.subscription, entry.owner.system));
  }
  if (entry.source != wanted.source ||
      KindWithoutVariant(entry.kind) != KindWithoutVariant(wanted.kind)) {
    // In the user's session, a name without its schema may mean another table.
    sql::TableName in_full = table;
    if (table.schema.empty()) {
      DQ_ASSIGN(in_full.schema, db.dialect().CurrentSchema(db));
    }
    return Error(
        Reason::kInvalidArgument,
        fmt::format(
            "table {0} holds {1} as {2}, so it is left alone. To load {3} "
            "as {4}, name another table, or run DROP TABLE {5} and "
            "reload {3}",
            table, entry.source, KindWithoutVariant(entry.kind), wanted.source,
            KindWithoutVariant(wanted.kind), QuoteTable(db, in_full)));
  }
  return absl::OkStatus();
}

absl::Status NotCreatedByUs(const Layout& layout) {
  return NotOurs(layout.name, "was not created by this subscription");
}

// Returns whether the loader could have created `actual` for `column`.
bool LooksLikeOurs(const sql::Dialect& dialect, const TableColumn& column,
                   const sql::ResultColumn* actual) {
  if (actual == nullptr) {
    // The DataSource may have gained the field since.
    return !column.key && column.content == TableColumn::Content::kField;
  }
  if (!actual->type) {
    // The database reports the type under a name that we do not know.
    return true;
  }
  // A driver may report longer text as having no limit.
  constexpr uint32_t kLongestReportedLength = 255;
  const FieldType wanted =
      *sql::DeclaredColumn("", dialect.TypeName(column)).type;
  const bool needs_length =
      wanted.length > 0 && wanted.length <= kLongestReportedLength;
  return actual->type->kind == wanted.kind &&
         (!needs_length || actual->type->length > 0);
}

// In a database that needs a probe, the first release left its tables unmarked.
// Such a table was never probed, and has the types that we would declare.
absl::StatusOr<bool> IsFromFirstRelease(sql::Connection& db,
                                        const Layout& layout,
                                        const sql::TableInfo& info) {
  const sql::Dialect& dialect = db.dialect();
  if (!dialect.traits().needs_probe) {
    return false;
  }
  DQ_ASSIGN(const auto probed, FindProbedTypes(db, layout.name));
  const auto looks_like_ours = [&](const TableColumn& column) {
    return LooksLikeOurs(dialect, column,
                         FindColumn(dialect, info.columns, column.name));
  };
  return !probed && std::ranges::all_of(layout.columns, looks_like_ours);
}

// Runs `change`, which leaves the table marked. If the dialect needs a probe
// and the table's present types have not passed one, the probe comes first.
absl::Status ProbeThen(sql::Connection& db, const Layout& layout, bool is_new,
                       const std::function<absl::Status()>& change) {
  if (!db.dialect().traits().needs_probe) {
    return change();
  }
  const std::string types = ProbedTypes(layout);
  DQ_ASSIGN(const auto probed, FindProbedTypes(db, layout.name));
  if (probed == types && !is_new) {
    return change();
  }
  DQ_TRY(ProbeColumns(db, layout));
  DQ_TRY(change());
  return StoreProbedTypes(db, layout.name, types);
}

absl::Status CreateOwnTable(sql::Connection& db, const TableEntry& entry,
                            const TableDemand& demand, const Layout& layout) {
  return ProbeThen(db, layout, true, [&]() -> absl::Status {
    DQ_TRY(PrepareToCreate(db, layout));
    // The entries come first, so that no crash leaves a table without an owner.
    DQ_TRY(StoreAtomically(db, [&]() -> absl::Status {
      DQ_TRY(StoreTableEntry(db, layout.name, entry));
      return StoreColumnEntries(db, layout.name,
                                EntriesOfNewTable(demand, layout));
    }));
    return db.dialect().CreateTable(db, layout.Definition());
  });
}

// Rules that are left out were more likely forgotten than given up, so that
// alone replaces no rows.
absl::Status HasOtherVariant(const Subscriber& subscriber,
                             const Layout& layout) {
  const bool has_rules = !layout.variant.empty();
  absl::Status error = WithSourceToReload(
      Error(Reason::kCheckpointConflict,
            fmt::format("table {} was loaded with {}. Give the same "
                        "--transform, --mark-deleted and --position, or run "
                        "`deltaq reset {} --source {}` and load again",
                        layout.name, has_rules ? "other rules" : "rules",
                        subscriber.subscription, layout.source)),
      layout.source);
  return has_rules ? WithReloadDue(std::move(error)) : error;
}

struct ClaimedTable {
  TableEntry entry;
  bool marked = false;
  bool is_new = false;
};

absl::StatusOr<ClaimedTable> FindOrCreateTable(sql::Connection& db,
                                               const Subscriber& subscriber,
                                               const TableDemand& demand,
                                               const Layout& layout) {
  const TableEntry wanted = EntryFor(subscriber, layout, {});
  DQ_ASSIGN(const auto entry, FindTableEntry(db, layout.name));
  DQ_ASSIGN(const sql::TableInfo info,
            db.dialect().Inspect(db, layout.Definition()));
  if (info.columns.empty()) {
    if (!demand.begins) {
      return LostTable(subscriber, layout, "does not exist");
    }
    DQ_TRY(CreateOwnTable(db, wanted, demand, layout));
    return ClaimedTable{wanted, true, true};
  }
  if (!entry) {
    return NotCreatedByUs(layout);
  }
  if (!info.marked) {
    DQ_ASSIGN(const bool ours, IsFromFirstRelease(db, layout, info));
    if (!ours) {
      return NotCreatedByUs(layout);
    }
  }
  DQ_TRY(CheckSameUse(db, layout.name, *entry, wanted));
  if (!demand.begins && entry->kind != wanted.kind) {
    return HasOtherVariant(subscriber, layout);
  }
  if (demand.adopts_rows && entry->init != RequestId{} &&
      entry->kind != wanted.kind) {
    return Error(
        Reason::kIncompatibleChange,
        fmt::format(
            "a start without data would keep the rows of table {}, but they "
            "were loaded with another --transform, --mark-deleted or "
            "--position. Give the same, or name another table with --table",
            layout.name));
  }
  if (!demand.begins && entry->init != demand.init) {
    return LostTable(subscriber, layout, "lacks the present init");
  }
  DQ_TRY(CheckNoDefect(layout.name, info));
  ClaimedTable claimed{*entry, info.marked};
  if (info.lacks_key && HasKey(layout.kind)) {
    if (!demand.begins) {
      return LostTable(subscriber, layout, "has lost its primary key");
    }
    // So it gets its key again with its new rows.
    claimed.entry.key_columns.clear();
  }
  return claimed;
}

}  // namespace

absl::Status LostTable(const Subscriber& subscriber, const Layout& layout,
                       std::string_view problem) {
  return WithSourceToReload(
      Error(Reason::kCheckpointConflict,
            fmt::format(
                "table {0} {1}, so a delta cannot complete it. Check "
                "--table and --schema, or run `deltaq reset {2} --source "
                "{3}` and load again",
                layout.name, problem, subscriber.subscription, layout.source)),
      layout.source);
}

TableEntry EntryFor(const Subscriber& subscriber, const Layout& layout,
                    RequestId init) {
  return {subscriber, layout.source, StoredKind(layout), KeyNames(layout),
          init};
}

absl::Status ClaimTable(sql::Connection& db, const Subscriber& subscriber,
                        const TableDemand& demand, const Layout& layout) {
  DQ_TRY(FindOrCreateTable(db, subscriber, demand, layout).status());
  if (layout.kind != TargetKind::kDsoSum) {
    return absl::OkStatus();
  }
  const sql::Dialect& dialect = db.dialect();
  DQ_ASSIGN(const auto actual, dialect.ListColumns(db, layout.name));
  for (TableColumn column : layout.columns) {
    const sql::ResultColumn* found = FindColumn(dialect, actual, column.name);
    if (column.summed && found != nullptr) {
      DQ_TRY(dialect.FitColumn(db, layout.name, *found, column).status());
    }
  }
  return absl::OkStatus();
}

absl::Status PrepareToCreate(sql::Connection& db, const Layout& layout) {
  if (!layout.name.schema.empty()) {
    DQ_TRY(db.dialect().CreateSchema(db, layout.name.schema));
  }
  return CreateColumnEntries(db);
}

absl::Status CheckHoldsInit(sql::Connection& db, const Subscriber& subscriber,
                            const v1::SourceView& view, const Layout& layout,
                            RequestId init) {
  return FindOrCreateTable(db, subscriber, {.view = view, .init = init}, layout)
      .status();
}

absl::StatusOr<std::vector<ColumnEntry>> PrepareTable(
    sql::Connection& db, const Subscriber& subscriber,
    const TableDemand& demand, Layout& layout, const Notify& notify) {
  DQ_ASSIGN(const ClaimedTable table,
            FindOrCreateTable(db, subscriber, demand, layout));
  layout.is_uncommitted =
      table.is_new && db.dialect().traits().transactional_ddl;
  std::vector<ColumnEntry> entries;
  DQ_TRY(ProbeThen(db, layout, false, [&]() -> absl::Status {
    if (!table.marked) {
      DQ_TRY(db.dialect().AddColumn(db, layout.name, sql::MarkColumn()));
    }
    DQ_ASSIGN(entries, AlterTable(db, table.entry, demand, layout, notify));
    return absl::OkStatus();
  }));
  DQ_ASSIGN(layout.actual, db.dialect().ListColumns(db, layout.name));
  return entries;
}

absl::StatusOr<sql::TableInfo> RecheckTable(sql::Connection& db,
                                            const Layout& layout) {
  const sql::Dialect& dialect = db.dialect();
  DQ_ASSIGN(sql::TableInfo info, dialect.Inspect(db, layout.Definition()));
  if (!info.marked) {
    return NotCreatedByUs(layout);
  }
  DQ_TRY(CheckNoDefect(layout.name, info));
  for (const TableColumn& column : layout.columns) {
    const auto* before = FindColumn(dialect, layout.actual, column.name);
    const auto* now = FindColumn(dialect, info.columns, column.name);
    if (before == nullptr || now == nullptr ||
        before->declared_type != now->declared_type) {
      return sql::DatabaseError(
          sql::Trouble::kBusy,
          fmt::format("column {} of table {} was altered while the loader ran",
                      column.name, layout.name));
    }
  }
  return info;
}

}  // namespace deltaq::load
