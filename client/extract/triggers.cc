#include "client/extract/triggers.h"

#include <xxhash.h>

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/sql/dialect.h"
#include "deltaq/process.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

std::string ShortHash(std::string_view text) {
  return fmt::format("{:012x}", XXH3_64bits(text.data(), text.size()) >> 16);
}

// Needs no quotes, and leaves room for a suffix within PostgreSQL's 63 bytes.
std::string ObjectPrefix(const Context& context) {
  const Job& job = context.job;
  std::string readable = absl::AsciiStrToLower(job.source.substr(0, 24));
  std::ranges::replace_if(
      readable, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return fmt::format("deltaq_{}_{}", readable,
                     ShortHash(fmt::format("{} {} {}", context.options.system,
                                           job.source, job.name)));
}

absl::Status CheckHasTriggers(const sql::Connection& database, const Job& job) {
  if (!job.change_pointers) {
    return Error(Reason::kInvalidArgument,
                 "only a job with [change_pointers] has triggers");
  }
  if (database.dialect().product() != sql::Product::kSqlite &&
      database.dialect().product() != sql::Product::kPostgres) {
    return Error(Reason::kUnsupported,
                 "change pointers work in SQLite and PostgreSQL; use "
                 "[generic_delta] or [snapshot] here");
  }
  return absl::OkStatus();
}

absl::StatusOr<WatchedTable> FindWatchedTable(sql::Connection& database,
                                              const Context& context,
                                              const Schema& schema) {
  const ChangePointers& pointers = *context.job.change_pointers;
  WatchedTable watch{ObjectPrefix(context)};
  DQ_ASSIGN(watch.table, Relation::OfTable(database, pointers.watch_table));
  std::vector<std::string> titles = pointers.watch;
  for (const Field& field : schema.fields()) {
    if (field.key) {
      DQ_ASSIGN(const auto column, watch.table.Get(field.name, schema));
      watch.keys.push_back(database.Quote(column.name));
    }
    if (field.key || (pointers.watch.empty() &&
                      watch.table.Find(field.name, schema) != nullptr)) {
      titles.push_back(field.name);
    }
  }
  for (const std::string& title : titles) {
    DQ_ASSIGN(const auto column, watch.table.Get(title, schema));
    watch.watched.push_back(database.Quote(column.name));
  }
  std::ranges::sort(watch.watched);
  watch.watched.erase(std::unique(watch.watched.begin(), watch.watched.end()),
                      watch.watched.end());
  return watch;
}

absl::StatusOr<Triggers> DesignTriggers(sql::Connection& database,
                                        const Context& context,
                                        const SourceDescription& source) {
  DQ_TRY(CheckHasTriggers(database, context.job));
  const Process* process = FindProcess(source.definition.process);
  if (process == nullptr || !process->Accepts(RecordMode::kDelete) ||
      !source.definition.keep_state) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("change pointers push after images and deletions, "
                    "and start with a snapshot; give {} the process A, "
                    "or AIMD or AIED with keep_state",
                    source.definition.name));
  }
  DQ_ASSIGN(const WatchedTable watch,
            FindWatchedTable(database, context, *source.schema));
  return database.dialect().product() == sql::Product::kSqlite
             ? SqliteTriggers(database, watch)
             : PostgresTriggers(database, watch);
}

std::string DesignOf(const Triggers& triggers) {
  return ShortHash(fmt::format("{}{}", fmt::join(triggers.statements, ";"),
                               triggers.version));
}

// Nullopt unless exactly these triggers are in place.
absl::StatusOr<std::optional<Installation>> ReadInstallation(
    sql::Connection& database, const Triggers& triggers) {
  if (!triggers.in_place) {
    return std::nullopt;
  }
  DQ_ASSIGN(const auto rows,
            database.Fetch("SELECT installation, design, cleared FROM " +
                           triggers.state));
  if (rows.size() != 1 || rows[0][1] != DesignOf(triggers)) {
    return std::nullopt;
  }
  return Installation{
      triggers, rows[0][0].value_or(""),
      text::ToInteger<int64_t>(rows[0][2].value_or("")).value_or(0)};
}

absl::StatusOr<bool> RemoveObjects(sql::Connection& database,
                                   const Context& context) {
  const std::string prefix = ObjectPrefix(context);
  DQ_ASSIGN(const auto statements,
            database.dialect().product() == sql::Product::kSqlite
                ? SqliteRemovals(database, prefix)
                : PostgresRemovals(database, prefix));
  for (const std::string& statement : statements) {
    DQ_TRY(database.Run(statement));
  }
  return !statements.empty();
}

}  // namespace

absl::Status NotATable(const WatchedTable& watch) {
  return Error(
      Reason::kInvalidArgument,
      fmt::format("{} is not a table; name the table under it as watch_table",
                  watch.table.name));
}

std::string ListOf(const std::vector<std::string>& items,
                   std::string_view before, std::string_view after) {
  return fmt::format("{}{}{}", before,
                     fmt::join(items, fmt::format("{}, {}", after, before)),
                     after);
}

std::string NoteKey(size_t index) { return fmt::format("k{}", index + 1); }

std::string NoteKeys(size_t count) {
  std::vector<std::string> names;
  while (names.size() < count) {
    names.push_back(NoteKey(names.size()));
  }
  return ListOf(names, "");
}

absl::StatusOr<Installation> FindInstallation(sql::Connection& database,
                                              const Context& context,
                                              const SourceDescription& source) {
  DQ_ASSIGN(const Triggers triggers, DesignTriggers(database, context, source));
  DQ_ASSIGN(auto installation, ReadInstallation(database, triggers));
  if (!installation) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("the triggers on {} {}; run deltaq extract with --install",
                    context.job.change_pointers->watch_table,
                    triggers.in_place ? "no longer match the job and the "
                                        "table, or were switched off for a time"
                                      : "are missing or switched off"));
  }
  return *std::move(installation);
}

absl::StatusOr<bool> InstallTriggers(sql::Connection& database,
                                     const Context& context,
                                     const SourceDescription& source) {
  DQ_ASSIGN(sql::Transaction transaction,
            sql::Transaction::Begin(database, sql::Access::kWrite));
  DQ_ASSIGN(const Triggers triggers, DesignTriggers(database, context, source));
  DQ_ASSIGN(const Relation rows,
            Relation::Of(database, context.job.table, context.job.query));
  for (const Field& field : source.schema->fields()) {
    DQ_TRY(rows.Get(field.name, *source.schema).status());
  }
  std::ranges::for_each(triggers.warnings, context.options.on_notice);
  DQ_ASSIGN(const auto installation, ReadInstallation(database, triggers));
  if (installation) {
    return false;
  }
  DQ_TRY(RemoveObjects(database, context).status());
  for (const std::string& statement : triggers.statements) {
    DQ_TRY(database.Run(statement));
  }
  DQ_TRY(database.Run(fmt::format(
      "CREATE TABLE {} (installation text, design text, cleared bigint)",
      triggers.state)));
  DQ_ASSIGN(const Triggers created, DesignTriggers(database, context, source));
  DQ_TRY(database.Run(fmt::format("INSERT INTO {} VALUES ('{:08x}', '{}', 0)",
                                  triggers.state, std::random_device()(),
                                  DesignOf(created))));
  DQ_TRY(transaction.Commit());
  return true;
}

absl::StatusOr<bool> UninstallTriggers(sql::Connection& database,
                                       const Context& context) {
  DQ_TRY(CheckHasTriggers(database, context.job));
  DQ_ASSIGN(sql::Transaction transaction,
            sql::Transaction::Begin(database, sql::Access::kWrite));
  DQ_ASSIGN(const bool removed, RemoveObjects(database, context));
  DQ_TRY(transaction.Commit());
  return removed;
}

}  // namespace deltaq::extract
