#include "client/load/tables/ownership.h"

#include <algorithm>
#include <functional>

#include "base/try.h"
#include "client/load/tables/probe.h"
#include "client/sql/declared_type.h"
#include "client/sql/drivers.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

absl::Status NotOurs(const std::string& table, std::string_view problem) {
  return Error(Reason::kInvalidArgument,
               fmt::format("table {} {}, so it is left alone. Name another "
                           "with --table",
                           table, problem));
}

absl::Status CheckSameUse(const std::string& table, const TableEntry& entry,
                          const TableEntry& wanted) {
  if (entry.owner != wanted.owner) {
    return NotOurs(table,
                   fmt::format("belongs to subscription {} of source system {}",
                               entry.owner.subscription, entry.owner.system));
  }
  if (entry.source != wanted.source || entry.kind != wanted.kind) {
    return NotOurs(table,
                   fmt::format("holds {} as {}", entry.source, entry.kind));
  }
  if (entry.key_columns != wanted.key_columns) {
    return NotOurs(table, "has another key, " + entry.key_columns);
  }
  return absl::OkStatus();
}

absl::Status NeedsInit(const Subscriber& subscriber, const std::string& table,
                       std::string_view problem) {
  return Error(Reason::kCheckpointConflict,
               fmt::format("table {} {}, so a delta cannot complete it. Check "
                           "--table, or run `deltaq reset {}` and load a new "
                           "init",
                           table, problem, subscriber.subscription));
}

absl::Status CannotFit(const Layout& layout, std::string_view problem) {
  return Error(Reason::kIncompatibleChange,
               fmt::format("table {} {}. Drop the table, run `deltaq reset`, "
                           "and load again",
                           layout.name, problem));
}

// Adds and widens columns until the table, which has the columns `actual`,
// holds every value of the layout exactly. Each step is complete by itself,
// because not every database can roll it back.
absl::Status FitTable(sql::Connection& db,
                      const std::vector<sql::ResultColumn>& actual,
                      Layout& layout) {
  const sql::Dialect& dialect = db.dialect();
  for (TableColumn& column : layout.columns) {
    const sql::ResultColumn* found = FindColumn(dialect, actual, column.name);
    if (found == nullptr) {
      if (column.key) {
        return CannotFit(layout, "lacks the key column " + column.name);
      }
      DQ_TRY(dialect.AddColumn(db, layout.name, column));
      continue;
    }
    DQ_ASSIGN(const bool fits,
              dialect.FitColumn(db, layout.name, *found, column));
    if (!fits) {
      return CannotFit(
          layout,
          fmt::format("has {} as {}, where the field needs {}", column.name,
                      found->declared_type, dialect.TypeName(column)));
    }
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

absl::Status CreateOrFitTable(sql::Connection& db, const Subscriber& subscriber,
                              const std::string& source,
                              std::optional<RequestId> init, Layout& layout) {
  const sql::Dialect& dialect = db.dialect();
  const TableEntry wanted = EntryFor(subscriber, source, layout, {});
  DQ_ASSIGN(const auto entry, FindTableEntry(db, layout.name));
  DQ_ASSIGN(const sql::TableInfo info,
            dialect.Inspect(db, layout.Definition()));
  if (info.columns.empty()) {
    if (init) {
      return NeedsInit(subscriber, layout.name, "does not exist");
    }
    return ProbeThen(db, layout, true, [&]() -> absl::Status {
      // The entry comes first, so that no crash leaves a table without an
      // owner.
      if (!entry || entry->init != wanted.init ||
          !CheckSameUse(layout.name, *entry, wanted).ok()) {
        DQ_TRY(StoreTableEntry(db, layout.name, wanted));
      }
      return dialect.CreateTable(db, layout.Definition());
    });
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
  DQ_TRY(CheckSameUse(layout.name, *entry, wanted));
  if (init && entry->init != *init) {
    return NeedsInit(subscriber, layout.name, "lacks the present init");
  }
  DQ_TRY(CheckNoDefect(layout.name, info));
  return ProbeThen(db, layout, false, [&]() -> absl::Status {
    if (!info.marked) {
      DQ_TRY(dialect.AddColumn(db, layout.name, sql::MarkColumn()));
    }
    return FitTable(db, info.columns, layout);
  });
}

}  // namespace

TableEntry EntryFor(const Subscriber& subscriber, const std::string& source,
                    const Layout& layout, RequestId init) {
  std::string keys;
  for (const TableColumn& column : layout.KeyColumns()) {
    keys += (keys.empty() ? "" : ",") + column.name;
  }
  return {subscriber, source, std::string(KindName(layout.kind)), keys, init};
}

absl::Status PrepareTable(sql::Connection& db, const Subscriber& subscriber,
                          const std::string& source,
                          std::optional<RequestId> init, Layout& layout) {
  DQ_TRY(CreateOrFitTable(db, subscriber, source, init, layout));
  DQ_ASSIGN(layout.actual, db.dialect().ListColumns(db, layout.name));
  return absl::OkStatus();
}

absl::StatusOr<sql::TableInfo> RecheckTable(sql::Connection& db,
                                            const Layout& layout) {
  const sql::Dialect& dialect = db.dialect();
  // Reading from the table takes the lock that holds off ALTER and DROP.
  DQ_TRY(db.Fetch(fmt::format("SELECT 1 FROM {} WHERE 1 = 0",
                              db.Quote(layout.name)))
             .status());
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
