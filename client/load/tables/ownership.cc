#include "client/load/tables/ownership.h"

#include "absl/strings/match.h"
#include "base/try.h"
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
    const auto found = std::ranges::find_if(actual, [&](const auto& other) {
      return dialect.traits().case_sensitive_columns
                 ? other.name == column.name
                 : absl::EqualsIgnoreCase(other.name, column.name);
    });
    if (found == actual.end()) {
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
  const TableEntry wanted = EntryFor(subscriber, source, layout, {});
  DQ_ASSIGN(const auto entry, FindTable(db, layout.name));
  DQ_ASSIGN(const auto actual, db.dialect().ListColumns(db, layout.name));
  if (actual.empty()) {
    if (init) {
      return NeedsInit(subscriber, layout.name, "does not exist");
    }
    // Entered first, so that no crash leaves a table without an owner.
    if (!entry || entry->init != wanted.init ||
        !CheckSameUse(layout.name, *entry, wanted).ok()) {
      DQ_TRY(EnterTable(db, layout.name, wanted));
    }
    return db.dialect().CreateTable(db, layout.Definition());
  }
  DQ_ASSIGN(const bool marked, db.dialect().IsMarked(db, layout.name));
  if (!entry || !marked) {
    return NotOurs(layout.name, "was not created by this subscription");
  }
  DQ_TRY(CheckSameUse(layout.name, *entry, wanted));
  if (init && entry->init != *init) {
    return NeedsInit(subscriber, layout.name, "lacks the present init");
  }
  return FitTable(db, actual, layout);
}

}  // namespace deltaq::load
