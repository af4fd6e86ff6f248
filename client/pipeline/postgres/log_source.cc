// Follows a PostgreSQL source through logical decoding.
//
// There are two ways to get ahead. Streaming queues the log's transactions.
// Copying serves everything else: the first run, a new or altered table, and a
// lost slot. It takes a snapshot at one position of the log, reads the tables
// that need it, and streams the others up to that same position. Meanwhile the
// server holds the subscription back, so no target sees a mix of positions.

#include <algorithm>

#include "absl/time/clock.h"
#include "base/try.h"
#include "client/pipeline/copy_meter.h"
#include "client/pipeline/definitions.h"
#include "client/pipeline/postgres/log_reader.h"
#include "client/pipeline/postgres/prerequisites.h"
#include "client/pipeline/postgres/slot.h"
#include "client/pipeline/postgres/snapshot.h"
#include "client/pipeline/source.h"
#include "client/sql/drivers.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

// How long a LUW waits for further transactions. It is longer where a look at
// the catalog, which each LUW needs, would take much of that time.
constexpr absl::Duration kShortestLinger = absl::Milliseconds(40);
constexpr absl::Duration kLongestLinger = absl::Milliseconds(500);
constexpr int kLingerForEachLook = 8;

constexpr absl::Duration kSlotLookInterval = absl::Seconds(1);

absl::Status TryAgain(std::string_view why) {
  return sql::DatabaseError(sql::Trouble::kBusy, why);
}

class LogSource final : public Source {
 public:
  LogSource(const Context& context, std::unique_ptr<sql::Connection> database)
      : context_(context),
        name_(SlotName(context)),
        database_(std::move(database)),
        watch_(*database_, context.pipeline, name_) {}

  sql::Connection* database() override { return database_.get(); }

  absl::StatusOr<SourceReport> Inspect(const std::string& position,
                                       const Tables& tables) override {
    DQ_ASSIGN(std::vector<Obstacle> obstacles,
              FindUnsuitableServer(*database_));
    if (!obstacles.empty()) {
      return SourceReport{.obstacles = std::move(obstacles)};
    }
    DQ_TRY(watch_.Refresh().status());
    SourceReport report = Report(watch_.catalog(), tables);
    DQ_ASSIGN(const LogStatus status, ReadLogStatus(*database_, name_));
    report.steps =
        PublicationStatements(name_, status, watch_.catalog(), report);
    DQ_ASSIGN(obstacles, FindMissingPrerequisites(*database_, name_, status,
                                                  !report.steps.empty()));
    if (tables.empty() && position.empty() && status.slot &&
        status.slot->is_active && status.slot->confirmed) {
      obstacles.push_back(
          {fmt::format("the replication slot {} is in use, perhaps by a "
                       "pipeline of this name on another deltaq server; give "
                       "this one another name",
                       name_)});
    }
    report.obstacles.insert(report.obstacles.begin(), obstacles.begin(),
                            obstacles.end());
    const std::string why =
        WhyStreamCannotResume(status, LogPosition::Parse(position), tables);
    if (!why.empty()) {
      report.steps.push_back(fmt::format(
          "create the replication slot {}{}", name_,
          tables.empty() ? ""
                         : " anew and compare all tables, because " + why));
    }
    return report;
  }

  absl::Status Follow(Turn& turn) override {
    DQ_TRY(SetUp(turn));
    return Advance(turn, std::nullopt);
  }

  absl::Status CatchUp(Turn& turn) override {
    // Its commit also flushes what other sessions have committed without
    // waiting for the disk.
    DQ_ASSIGN(
        const auto mark,
        database_->Fetch("SELECT pg_logical_emit_message(true, 'deltaq', '')"));
    DQ_TRY(SetUp(turn));
    return Advance(turn, ParseLsn(mark.at(0).at(0).value_or("")).value_or(0));
  }

  absl::StatusOr<std::unique_ptr<SourceRead>> CatchUpAndRead(
      Turn& turn) override {
    DQ_TRY(CatchUp(turn));
    return Copy(turn);
  }

  absl::StatusOr<std::vector<std::string>> Remove() override {
    return DropSlotAndPublication(*database_, name_);
  }

 private:
  SourceReport Report(const Catalog& catalog, const Tables& tables) const {
    return ReportCatalog(catalog, context_.pipeline, tables);
  }

  // Makes sure that the slot has all that follows the turn's position.
  absl::Status SetUp(Turn& turn) {
    DQ_ASSIGN(money_places_, RowParser::FetchMoneyPlaces(*database_));
    DQ_ASSIGN(LogStatus status, LookAtSlot(turn));
    const std::string why = WhyStreamCannotResume(
        status, LogPosition::Parse(turn.position()), turn.tables());
    if (why.empty()) {
      return absl::OkStatus();
    }
    // This commit also proves that the turn is ours, before we drop the slot.
    DQ_TRY(ForgetPosition(turn, why));
    DQ_ASSIGN(ReplicationConnection connection,
              ReplicationConnection::Open(context_.pipeline.source_url));
    if (status.slot) {
      DQ_TRY(connection.DropSlot(name_, turn));
    }
    // A slot cannot decode the log from before its publication existed.
    DQ_TRY(Publish(turn));
    DQ_ASSIGN(status, LookAtSlot(turn));
    LogPosition position{.history = status.history};
    DQ_ASSIGN(position.lsn, connection.CreateSlot(name_, turn));
    return turn.Save({.position = position.ToString()});
  }

  // Stores that every table must be compared with the source.
  absl::Status ForgetPosition(Turn& turn, const std::string& why) {
    Progress progress{.position = ""};
    for (auto& [name, table] : turn.tables()) {
      table.memo.clear_copied_at();
      if (!table.is_followed()) {
        table.memo.clear_relations();
      } else if (table.memo.copy_reason().empty()) {
        table.memo.set_copy_reason(why);
      }
      progress.tables.push_back(&table);
    }
    if (!turn.position().empty()) {
      context_.on_notice(fmt::format(
          "warning: {}, so every table is compared with the source", why));
    }
    return turn.Save(progress);
  }

  absl::StatusOr<LogStatus> LookAtSlot(Turn& turn) {
    DQ_ASSIGN(const LogStatus status, ReadLogStatus(*database_, name_));
    turn.SetRetainedLogBytes(status.slot ? status.slot->retained_bytes : 0);
    next_slot_look_ = absl::Now() + kSlotLookInterval;
    return status;
  }

  // Brings the publication in line with the present catalog.
  absl::Status Publish(Turn& turn) {
    DQ_TRY(watch_.Refresh().status());
    DQ_ASSIGN(const LogStatus status, LookAtSlot(turn));
    const SourceReport report = Report(watch_.catalog(), turn.tables());
    const std::vector<std::string> statements =
        PublicationStatements(name_, status, watch_.catalog(), report);
    if (statements.empty()) {
      return absl::OkStatus();
    }
    // While a statement waits for one table, it keeps others from being
    // altered.
    DQ_TRY(database_->Run("SET lock_timeout = '2s'"));
    for (const std::string& statement : statements) {
      DQ_TRY(turn.Check());
      if (absl::Status done = database_->Run(statement); !done.ok()) {
        DQ_ASSIGN(const bool has_changed, watch_.Refresh());
        return has_changed ? TryAgain(MessageOf(done)) : done;
      }
    }
    return watch_.Refresh().status();
  }

  // Goes on until the position has reached `goal`, if there is one.
  absl::Status Advance(Turn& turn, std::optional<Lsn> goal) {
    while (true) {
      DQ_TRY(Publish(turn));
      if (NeedsDefining(context_.pipeline, turn.tables(),
                        Report(watch_.catalog(), turn.tables()))) {
        DQ_TRY(Copy(turn).status());
      }
      const SourceReport report = Report(watch_.catalog(), turn.tables());
      turn.SetActivity("following the log of " + ReportTables(turn, report));
      if (goal && LogPosition::Parse(turn.position())->lsn >= *goal) {
        return absl::OkStatus();
      }
      DQ_TRY(Stream(turn, goal));
    }
  }

  absl::StatusOr<std::unique_ptr<LogReader>> StartReader(Turn& turn) {
    DQ_ASSIGN(ReplicationConnection connection,
              ReplicationConnection::Open(context_.pipeline.source_url));
    DQ_TRY(connection.Start(name_, name_, turn));
    // The stream would skip what the slot has passed, without an error. Now
    // that we hold the slot, nobody else can move it.
    DQ_ASSIGN(const LogStatus status, CheckSlot(turn));
    return std::make_unique<LogReader>(
        turn, std::move(connection), *status.slot->confirmed,
        *LogPosition::Parse(turn.position()), money_places_);
  }

  // The next attempt's SetUp finds the same trouble, and heals it.
  absl::StatusOr<LogStatus> CheckSlot(Turn& turn) {
    DQ_ASSIGN(const LogStatus status, LookAtSlot(turn));
    const std::string why = WhyStreamCannotResume(
        status, LogPosition::Parse(turn.position()), turn.tables());
    if (!why.empty()) {
      return TryAgain(why);
    }
    return status;
  }

  absl::Status CheckLogContinues(Turn& turn, const LogReader& reader) {
    const std::string& why = reader.why_broken();
    if (why.empty()) {
      return absl::OkStatus();
    }
    DQ_TRY(ForgetPosition(turn, why));
    return TryAgain(why);
  }

  // Whether the catalog, as last read, calls for Publish or Copy.
  absl::StatusOr<bool> IsBehindCatalog(Turn& turn) {
    DQ_ASSIGN(const LogStatus status, CheckSlot(turn));
    const SourceReport report = Report(watch_.catalog(), turn.tables());
    turn.SetActivity("following the log of " + ReportTables(turn, report));
    return NeedsDefining(context_.pipeline, turn.tables(), report) ||
           !PublicationStatements(name_, status, watch_.catalog(), report)
                .empty();
  }

  // Queues transactions until `goal`, or until a table needs attention.
  absl::Status Stream(Turn& turn, std::optional<Lsn> goal) {
    DQ_ASSIGN(bool is_behind, IsBehindCatalog(turn));
    if (is_behind) {
      return absl::OkStatus();
    }
    DQ_ASSIGN(const std::unique_ptr<LogReader> reader, StartReader(turn));
    absl::Duration linger = kShortestLinger;
    while (!goal || reader->position().lsn < *goal) {
      DQ_ASSIGN(PendingLuw luw, PendingLuw::Begin(turn));
      const absl::Time start = absl::Now();
      const absl::Time commit_before = reader->last_commit_time();
      DQ_TRY(reader->ReadSome(luw, linger, goal));
      DQ_TRY(CheckLogContinues(turn, *reader));
      if (!reader->stale_tables().empty()) {
        return NoteStaleTables(turn, *reader);
      }
      // Many changes of a table send no rows. If one lies within this LUW, the
      // LUW would show the other tables after it and that table before it.
      const absl::Time before_look = absl::Now();
      DQ_ASSIGN(const bool has_changed, watch_.Refresh());
      if (has_changed) {
        DQ_ASSIGN(is_behind, IsBehindCatalog(turn));
        if (is_behind) {
          return absl::OkStatus();
        }
      }
      linger = std::clamp(kLingerForEachLook * (absl::Now() - before_look),
                          kShortestLinger, kLongestLinger);
      if (absl::Now() >= next_slot_look_) {
        DQ_TRY(CheckSlot(turn).status());
      }
      // An idle source moves on too, and keeps its log until we confirm that.
      if (std::string position = reader->position().ToString();
          position != turn.position()) {
        DQ_TRY(luw.Commit({.position = std::move(position),
                           .commit_time = reader->last_commit_time()})
                   .status());
      }
      DQ_TRY(reader->Confirm());
      // A log that has brought no transaction has none waiting.
      const absl::Time commit = reader->last_commit_time();
      context_.vital_signs->NoteCaughtUp(commit == commit_before ? start
                                                                 : commit);
    }
    return absl::OkStatus();
  }

  static absl::Status NoteStaleTables(Turn& turn, const LogReader& reader) {
    Progress progress;
    for (const auto& [table, reason] : reader.stale_tables()) {
      table->memo.set_copy_reason(reason);
      progress.tables.push_back(table);
    }
    return turn.Save(progress);
  }

  // Returns what the snapshot offers. The log lacks the changes of a relation
  // that has appeared since Publish, so a new table waits for the next copy.
  absl::StatusOr<SourceReport> ReportPublished(const LogSnapshot& snapshot,
                                               const Tables& known) const {
    SourceReport report = Report(snapshot.catalog(), known);
    std::vector<SourceTable> published;
    for (SourceTable& source : report.tables) {
      if (std::ranges::all_of(
              snapshot.catalog().tables.at(source.name).relations,
              &StoredRelation::is_published)) {
        published.push_back(std::move(source));
      } else if (known.contains(source.name)) {
        return TryAgain(source.name.ToString() + " was altered just now");
      }
    }
    report.tables = std::move(published);
    return report;
  }

  // Brings all tables to the position of a new snapshot, and returns that.
  absl::StatusOr<std::unique_ptr<SourceRead>> Copy(Turn& turn) {
    DQ_ASSIGN(std::unique_ptr<LogSnapshot> snapshot,
              LogSnapshot::Take(turn, name_, watch_));
    DQ_ASSIGN(const SourceReport report,
              ReportPublished(*snapshot, turn.tables()));
    std::vector<DueCopy> copies;
    DQ_TRY(snapshot->Unlocking([&]() -> absl::Status {
      DQ_ASSIGN(copies, DefineTables(turn, &snapshot->database(), report));
      return absl::OkStatus();
    }));
    // Each table is stored by itself, so a kill loses only one table's work.
    // The last one keeps the subscription held until the others have caught up.
    DQ_ASSIGN(PendingLuw luw, PendingLuw::Begin(turn));
    Progress progress;
    for (size_t i = 0; i < copies.size(); ++i) {
      if (i > 0) {
        DQ_TRY(luw.Commit(progress).status());
        DQ_ASSIGN(luw, PendingLuw::Begin(turn));
      }
      DQ_TRY(CopyTable(turn, *snapshot, *copies[i].table, i + 1, copies.size(),
                       luw));
      progress.tables = {copies[i].table};
    }

    DQ_ASSIGN(const std::unique_ptr<LogReader> reader, StartReader(turn));
    DQ_TRY(reader->ReadUpTo(luw, snapshot->lsn()));
    DQ_TRY(CheckLogContinues(turn, *reader));
    for (const auto& [table, reason] : reader->stale_tables()) {
      table->memo.set_copy_reason(reason);
      DQ_TRY(CopyTable(turn, *snapshot, *table, 1, 1, luw));
      progress.tables.push_back(table);
    }
    progress.position = reader->position().ToString();
    DQ_TRY(luw.Commit(progress).status());
    // If the source has given up on us meanwhile, the next stream confirms it.
    reader->Confirm().IgnoreError();
    return snapshot;
  }

  // The table is the `number`th of `count`.
  absl::Status CopyTable(Turn& turn, LogSnapshot& snapshot, Table& table,
                         size_t number, size_t count, PendingLuw& luw) {
    const CatalogTable& entry = snapshot.catalog().tables.at(table.name());
    CopyMeter meter(turn, table, entry.source.estimated_rows, number, count);
    DQ_TRY(luw.BeginSnapshot(table));
    uint64_t rows = 0;
    DQ_TRY(snapshot.Read(table, [&](std::span<const Value> row) {
      meter.CountRow();
      if (++rows % 4096 == 0 && absl::Now() >= next_slot_look_) {
        DQ_TRY(LookAtSlot(turn).status());
      }
      return luw.Put(table, row);
    }));
    meter.Finish();
    MarkCopied(table);
    table.memo.set_copied_at(snapshot.lsn());
    table.memo.clear_relations();
    for (const StoredRelation& relation : entry.relations) {
      table.memo.add_relations(relation.oid);
    }
    return absl::OkStatus();
  }

  const Context& context_;
  // Of the slot and the publication.
  const std::string name_;
  const std::unique_ptr<sql::Connection> database_;
  CatalogWatch watch_;
  int money_places_ = 0;
  absl::Time next_slot_look_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> OpenLogSource(const Context& context) {
  DQ_ASSIGN(auto database, OpenSourceSession(context.pipeline.source_url));
  return std::make_unique<LogSource>(context, std::move(database));
}

}  // namespace deltaq::pipeline
