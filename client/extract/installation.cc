#include "client/extract/installation.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/try.h"
#include "client/extract/row_copy.h"
#include "client/extract/source_dialect.h"
#include "deltaq/process.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

constexpr absl::Duration kInstallRetryLimit = absl::Minutes(1);
constexpr absl::Duration kClearRetryLimit = absl::Seconds(10);

// The prefix needs no quotes, and leaves room for a suffix within PostgreSQL's
// limit of 63 bytes.
std::string ObjectPrefix(const Context& context) {
  const Job& job = context.job;
  std::string readable = absl::AsciiStrToLower(job.source.substr(0, 24));
  std::ranges::replace_if(
      readable, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return fmt::format("deltaq_{}_{}", readable,
                     ShortHash(fmt::format("{} {} {}", context.options.system,
                                           job.source, job.name)));
}

absl::StatusOr<const TriggerDialect*> FindTriggerDialect(
    const sql::Connection& database, const Job& job) {
  if (!job.change_pointers) {
    return Error(Reason::kInvalidArgument,
                 "only a job with [change_pointers] has triggers");
  }
  const TriggerDialect* triggers = SourceDialect::Of(database).triggers();
  if (triggers == nullptr) {
    return Error(Reason::kUnsupported,
                 "change pointers work in SQLite and PostgreSQL; use "
                 "[generic_delta] or [snapshot] here");
  }
  return triggers;
}

absl::Status CheckProcessTakesPointers(const DataSource& source) {
  if (std::ranges::none_of(source.fields, &Field::key)) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} has no key, and change pointers need one. Set "
                             "key = true on the fields that identify a row",
                             source.name));
  }
  if (source.keep_state) {
    const Process* process = FindProcess(source.process);
    if (process != nullptr && process->Accepts(RecordMode::kDelete)) {
      return absl::OkStatus();
    }
  }
  return Error(Reason::kInvalidArgument,
               fmt::format("change pointers push after images and deletions, "
                           "and start with a snapshot; give {} the process A, "
                           "or AIMD or AIED with keep_state",
                           source.name));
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

// Gives the state table its row, with a new id, if it has none.
absl::Status FillStateTable(sql::Connection& database,
                            const TriggerStatus& status) {
  return database.Run(fmt::format(
      "INSERT INTO {} (installation) VALUES ('{:08x}') ON CONFLICT DO NOTHING",
      status.state_table, std::random_device()()));
}

// The result's id is empty unless the triggers are as the job needs them.
absl::StatusOr<Installation> InspectInstallation(
    sql::Connection& database, const Context& context,
    const SourceDescription& source) {
  Installation found;
  DQ_ASSIGN(found.dialect, FindTriggerDialect(database, context.job));
  DQ_TRY(CheckProcessTakesPointers(source.definition));
  DQ_ASSIGN(found.watch, FindWatchedTable(database, context, *source.schema));
  DQ_ASSIGN(found.status, found.dialect->Inspect(database, found.watch));
  if (!found.status.enabled) {
    return found;
  }
  DQ_ASSIGN(const bool has_state, ReadState(database, found));
  if (!has_state) {
    // A crash empties unlogged tables, so the notes are lost too. The new id
    // leads to a snapshot.
    DQ_TRY(FillStateTable(database, found.status));
    DQ_TRY(ReadState(database, found).status());
  }
  return found;
}

absl::Status ChangeTriggers(sql::Connection& database,
                            const TriggerDialect& dialect,
                            const Context& context,
                            const std::function<absl::Status()>& work) {
  const std::string& table = context.job.change_pointers->watch_table;
  absl::Status status =
      RetryWhileLocked(database, dialect, kInstallRetryLimit, work, [&] {
        context.NoticeOnce(
            fmt::format("waiting for an open transaction on {} to end", table));
      });
  if (!sql::IsBusy(status)) {
    return status;
  }
  return Error(Reason::kExtractorFailed,
               fmt::format("open transactions kept {} locked for a minute, so "
                           "nothing was changed; try again when they have "
                           "ended ({})",
                           table, MessageOf(status)));
}

}  // namespace

absl::StatusOr<bool> ReadState(sql::Connection& database, Installation& found) {
  DQ_ASSIGN(const auto rows,
            database.Fetch("SELECT installation, design, cleared FROM " +
                           found.status.state_table));
  found.id.clear();
  if (rows.size() != 1) {
    return !rows.empty();
  }
  const sql::Connection::Row& state = rows[0];
  found.legacy = state[1] == found.status.legacy_design;
  if (found.legacy || state[1] == found.status.design) {
    found.id = state[0].value_or("");
    found.cleared = text::ToInteger<int64_t>(state[2].value_or("")).value_or(0);
  }
  return true;
}

absl::StatusOr<bool> DropObjects(sql::Connection& database,
                                 const TriggerDialect& dialect,
                                 const std::string& prefix) {
  DQ_ASSIGN(const auto statements, dialect.DropStatements(database, prefix));
  for (const std::string& statement : statements) {
    DQ_TRY(database.Run(statement));
  }
  return !statements.empty();
}

absl::Status ReplaceObjects(sql::Connection& database,
                            const Installation& found) {
  DQ_TRY(DropObjects(database, *found.dialect, found.watch.prefix).status());
  DQ_TRY(found.dialect->Create(database, found.watch));
  return FillStateTable(database, found.status);
}

absl::Status RetryWhileLocked(sql::Connection& database,
                              const TriggerDialect& dialect,
                              absl::Duration limit,
                              const std::function<absl::Status()>& work,
                              const std::function<void()>& on_retry) {
  const auto attempt = [&]() -> absl::Status {
    DQ_ASSIGN(sql::Transaction transaction,
              sql::Transaction::Begin(database, sql::Access::kWrite));
    DQ_TRY(dialect.LimitLockWait(database));
    DQ_TRY(work());
    return transaction.Commit();
  };
  const absl::Time deadline = absl::Now() + limit;
  // The pauses grow, so that the application has the table most of the time.
  for (absl::Duration pause = kLockWait;;
       pause = std::min(2 * pause, 5 * kLockWait)) {
    absl::Status status = attempt();
    if (!sql::IsBusy(status) || absl::Now() > deadline) {
      return status;
    }
    on_retry();
    absl::SleepFor(pause);
  }
}

absl::StatusOr<Installation> FindInstallation(sql::Connection& database,
                                              const Context& context,
                                              const SourceDescription& source) {
  DQ_ASSIGN(Installation found, InspectInstallation(database, context, source));
  if (found.id.empty()) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("the triggers on {} {}; run deltaq extract with --install",
                    found.watch.table.name,
                    found.status.enabled
                        ? fmt::format("no longer match the job, which watches "
                                      "{}, or were disabled for a time",
                                      ListOf(found.watch.watched, ""))
                        : "are missing or switched off"));
  }
  return found;
}

absl::StatusOr<bool> InstallTriggers(sql::Connection& database,
                                     const Context& context,
                                     const SourceDescription& source) {
  const Job& job = context.job;
  DQ_ASSIGN(const TriggerDialect* dialect, FindTriggerDialect(database, job));
  bool changed = false;
  TriggerStatus status;
  DQ_TRY(ChangeTriggers(database, *dialect, context, [&]() -> absl::Status {
    DQ_ASSIGN(const Installation found,
              InspectInstallation(database, context, source));
    DQ_ASSIGN(const Relation rows,
              Relation::Of(database, job.table, job.query));
    DQ_TRY(MatchColumns(job, *source.schema, rows).status());
    status = found.status;
    changed =
        found.id.empty() || found.legacy ||
        std::ranges::any_of(status.blind_spots, &BlindSpot::fixed_by_install);
    return changed ? ReplaceObjects(database, found) : absl::OkStatus();
  }));
  std::ranges::for_each(status.warnings, context.options.on_notice);
  for (const BlindSpot& spot : status.blind_spots) {
    if (!spot.fixed_by_install) {
      context.options.on_notice(fmt::format(
          "warning: {}, so every run is a snapshot", spot.description));
    }
  }
  return changed;
}

absl::StatusOr<bool> UninstallTriggers(sql::Connection& database,
                                       const Context& context) {
  DQ_ASSIGN(const TriggerDialect* dialect,
            FindTriggerDialect(database, context.job));
  bool dropped = false;
  DQ_TRY(ChangeTriggers(database, *dialect, context, [&]() -> absl::Status {
    DQ_ASSIGN(dropped, DropObjects(database, *dialect, ObjectPrefix(context)));
    return absl::OkStatus();
  }));
  return dropped;
}

absl::Status ClearNotes(sql::Connection& database,
                        const Installation& installation, const Notes& notes,
                        int64_t cleared) {
  sql::Parameters arguments;
  arguments.reserve(notes.removal_arguments.size());
  for (const std::string_view argument : notes.removal_arguments) {
    arguments.emplace_back(argument);
  }
  const auto clear = [&]() -> absl::Status {
    DQ_ASSIGN(const int64_t updated,
              database.Execute(
                  fmt::format("UPDATE {0} SET cleared = {1} WHERE cleared < "
                              "{1} AND installation = {2}",
                              installation.status.state_table, cleared,
                              database.Placeholder(1)),
                  {std::string_view(installation.id)}));
    return updated == 1 && notes.any
               ? database.ExecuteMany(notes.removal, notes.removal_width,
                                      arguments)
               : absl::OkStatus();
  };
  return RetryWhileLocked(database, *installation.dialect, kClearRetryLimit,
                          clear, [] {});
}

}  // namespace deltaq::extract
