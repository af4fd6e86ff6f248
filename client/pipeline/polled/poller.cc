#include "client/pipeline/polled/poller.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/try.h"
#include "client/pipeline/copy_meter.h"
#include "client/pipeline/definitions.h"
#include "client/pipeline/obstacles.h"
#include "client/pipeline/polled/table_reader.h"
#include "client/sql/dialect.h"
#include "client/sql/drivers.h"
#include "fmt/format.h"

namespace deltaq::pipeline::polled {
namespace {

// How often the inventory is taken outside a read, before it is taken inside.
constexpr int kInventoryAttempts = 4;
// Each attempt on a locked table makes the application's writes wait briefly.
constexpr absl::Duration kTriggerRetryPause = absl::Seconds(5);

std::vector<std::string> ColumnNames(const SourceTable& table, bool only_key) {
  std::vector<std::string> names;
  for (const SourceColumn& column : table.columns) {
    if (column.key || !only_key) {
      names.push_back(column.name);
    }
  }
  return names;
}

std::map<TableName, std::string> ShapesIn(const SourceReport& report) {
  std::map<TableName, std::string> shapes;
  for (const SourceTable& table : report.tables) {
    shapes[table.name] = table.shape;
  }
  return shapes;
}

bool IsCopy(const Table& table, const Selection& selection) {
  return !table.memo.copy_reason().empty() || !selection.reason.empty();
}

TableReader ReaderFor(sql::Connection& database, const Table& table,
                      Selection& selection) {
  TableReader reader(database, table);
  if (selection.window) {
    reader.UseWindow(*selection.window, /*selects=*/!selection.is_whole);
  }
  return reader;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Poller>> Poller::Open(const Context& context,
                                                     sql::Connection& writer) {
  DQ_ASSIGN(auto database, OpenDatabase(context.pipeline));
  return std::make_unique<Poller>(context, writer, std::move(database));
}

Poller::Poller(const Context& context, sql::Connection& writer,
               std::unique_ptr<sql::Connection> database)
    : context_(context),
      writer_(writer),
      database_(std::move(database)),
      catalog_(Catalog::Of(*database_, context.pipeline)) {}

absl::Status Poller::Run(Turn& turn) {
  const absl::Time start = absl::Now();
  absl::Status status = Poll(turn);
  if (status.ok()) {
    context_.vital_signs->NoteCaughtUp(start);
    return status;
  }
  moment_.reset();
  DQ_TRY(turn.Check());
  return Explain(status, turn.tables());
}

absl::Status Poller::RunAndKeepMoment(Turn& turn) {
  keeps_moment_ = true;
  return Run(turn);
}

absl::Status Poller::Read(const Table& table, const RowVisitor& visit) {
  const absl::Status status =
      TableReader(*database_, table)
          .Read(kept_tables_.at(table.name()) + " r", visit);
  return status.ok() ? database_->dialect().CheckConsistentRead(*database_)
                     : Explain(status, {});
}

absl::Status Poller::Poll(Turn& turn) {
  DQ_ASSIGN(const absl::Time source_time, ReadSourceTime());
  DQ_TRY(BeginMoment(turn));
  const Stamps stamps = moment_->stamps();
  if (!stamps.data.empty() && stamps.data == data_stamp_ &&
      absl::Now() < next_snapshot_) {
    moment_.reset();
    return absl::OkStatus();
  }
  DQ_TRY(RefuseObstacles(inventory_->report.obstacles));
  DQ_ASSIGN(
      std::vector<Selection> selections,
      SelectRows(context_.pipeline, *database_, *inventory_, turn.tables(),
                 {.source_time = source_time,
                  .was_altered = stamps.catalog != turn.position()}));
  DQ_ASSIGN(const SourceReport report, SetAside(selections));
  const bool needs_defining =
      NeedsDefining(context_.pipeline, turn.tables(), report);
  if (needs_defining) {
    turn.SetActivity("defining tables");
    DQ_TRY(DefineTables(turn, database_.get(), report).status());
  }
  DQ_TRY(Queue(turn, selections));
  DQ_TRY(ClearNotes(selections));
  if (needs_defining) {
    DQ_TRY(TidyDefinitions(turn));
  }
  turn.SetActivity("polling " + ReportTables(turn, report));

  data_stamp_ = stamps.data;
  next_snapshot_ = NextSnapshotTime(context_.pipeline, report, turn.tables());
  if (std::ranges::any_of(selections, &Selection::needs_triggers)) {
    inventory_stamp_.clear();
  }
  if (keeps_moment_) {
    for (const SourceTable& table : report.tables) {
      kept_tables_[table.name] = table.expression;
    }
    return absl::OkStatus();
  }
  DQ_TRY(moment_->DropCopies());
  moment_.reset();
  return absl::OkStatus();
}

absl::StatusOr<absl::Time> Poller::ReadSourceTime() {
  for (const auto& [name, settings] : context_.pipeline.table_settings) {
    const auto& delta = settings.generic_delta;
    if (delta && delta->type != extract::GenericDelta::Type::kNumber) {
      return extract::SourceDialect::Of(*database_)
          .DataTime(*database_, delta->time_zone);
    }
  }
  return absl::Now();
}

// With many tables an inventory takes seconds. So it is taken before the read,
// which may hold a lock, and counts if the catalog's stamp is still the same.
absl::Status Poller::BeginMoment(Turn& turn) {
  const auto triggers_are_due = [&] {
    return inventory_->needs_trigger_changes() &&
           inventory_->report.obstacles.empty() &&
           absl::Now() >= next_trigger_change_;
  };
  for (int attempt = 0;; ++attempt) {
    DQ_TRY(turn.Check());
    if (inventory_ && attempt <= kInventoryAttempts && triggers_are_due()) {
      DQ_TRY(UpdateTriggers(turn));
    }
    DQ_ASSIGN(moment_, Moment::Begin(*database_, *catalog_));
    const std::string stamp = moment_->stamps().catalog;
    if (!stamp.empty() && stamp == inventory_stamp_) {
      return absl::OkStatus();
    }
    if (stamp.empty() || attempt == kInventoryAttempts) {
      return RenewInventory(turn, stamp);
    }
    moment_.reset();
    if (absl::Status taken = RenewInventory(turn, stamp); !taken.ok()) {
      DQ_ASSIGN(const Stamps now, catalog_->ReadStamps());
      if (now.catalog == stamp) {
        return taken;
      }
    }
  }
}

absl::Status Poller::RenewInventory(Turn& turn, const std::string& stamp) {
  inventory_.reset();
  inventory_stamp_.clear();
  data_stamp_.clear();
  DQ_ASSIGN(inventory_,
            TakeInventory(context_, *database_, *catalog_, turn.tables()));
  inventory_stamp_ = stamp;
  return absl::OkStatus();
}

// A table whose triggers cannot be installed now is read whole meanwhile.
absl::Status Poller::UpdateTriggers(Turn& turn) {
  turn.SetActivity("changing triggers");
  const auto go_on_after = [&](const absl::Status& status,
                               const std::string& failure) {
    if (sql::IsConnectionLost(status)) {
      return status;
    }
    if (!status.ok()) {
      context_.NoticeOnce(
          fmt::format("warning: {}: {}", failure, MessageOf(status)));
      next_trigger_change_ = absl::Now() + kTriggerRetryPause;
    }
    return turn.Check();
  };
  for (const std::string& prefix : inventory_->stale_prefixes) {
    DQ_TRY(go_on_after(
        DropNotes(writer_, prefix, absl::ZeroDuration()),
        fmt::format("{} and its triggers cannot be dropped yet", prefix)));
  }
  for (const auto& entry : inventory_->notes) {
    const TableNotes& notes = *entry.second;
    if (!notes.is_installed()) {
      DQ_TRY(go_on_after(
          ChangeTriggers(writer_, extract::kLockWait,
                         [&] { return notes.Install(writer_); }),
          fmt::format("every run reads {} whole until it can get its triggers",
                      entry.first.ToString())));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<SourceReport> Poller::SetAside(
    std::vector<Selection>& selections) {
  SourceReport report = inventory_->report;
  if (!moment_->blocks_writers()) {
    return report;
  }
  std::map<TableName, std::string> whole_copies;
  for (Selection& selection : selections) {
    const SourceTable& source = *selection.source;
    if (!selection.deleted.empty()) {
      DQ_ASSIGN(selection.deleted,
                moment_->SetAside(ColumnNames(source, /*only_key=*/true),
                                  selection.deleted));
      selection.deleted += " r";
    }
    if (!selection.rows.empty()) {
      DQ_ASSIGN(selection.rows,
                moment_->SetAside(ColumnNames(source, /*only_key=*/false),
                                  selection.rows));
      if (selection.is_whole) {
        whole_copies[source.name] = selection.rows;
      }
      selection.rows += " r";
    }
  }
  for (SourceTable& table : report.tables) {
    if (whole_copies.contains(table.name)) {
      table.expression = whole_copies[table.name];
    } else if (keeps_moment_) {
      DQ_ASSIGN(table.expression,
                moment_->SetAside(ColumnNames(table, /*only_key=*/false),
                                  table.expression + " r"));
    }
  }
  DQ_TRY(moment_->End());
  return report;
}

absl::Status Poller::Queue(Turn& turn, std::vector<Selection>& selections) {
  Changes changes;
  changes.copies = std::ranges::count_if(selections, [&](const auto& each) {
    return IsCopy(turn.tables().at(each.source->name), each);
  });
  for (Selection& selection : selections) {
    DQ_TRY(turn.Check());
    DQ_TRY(QueueTable(turn, selection, changes));
  }
  DQ_TRY(keeps_moment_ ? database_->dialect().CheckConsistentRead(*database_)
                       : moment_->End());
  changes.progress.position = moment_->stamps().catalog;
  if (changes.luw) {
    return changes.luw->Commit(changes.progress).status();
  }
  const bool has_progress = !changes.progress.tables.empty() ||
                            changes.progress.position != turn.position();
  return has_progress ? turn.Save(changes.progress) : absl::OkStatus();
}

absl::Status Poller::QueueTable(Turn& turn, Selection& selection,
                                Changes& changes) {
  Table& table = turn.tables().at(selection.source->name);
  const bool is_copy = IsCopy(table, selection);
  DQ_ASSIGN(const bool is_unchanged, IsUnchanged(turn, table, selection));
  if (!is_unchanged && !selection.rows.empty()) {
    DQ_TRY(PutRows(turn, table, selection, changes));
  }
  // These pointers only record the time, which is not worth a commit.
  if (!is_copy && (selection.source->method == Method::kSnapshot ||
                   (is_unchanged && !selection.is_whole))) {
    return absl::OkStatus();
  }
  if (selection.window) {
    selection.pointer.place = selection.window->NextPointer();
  }
  std::string pointer = selection.pointer.ToString();
  if (is_copy || pointer != table.memo.pointer()) {
    table.memo.set_pointer(std::move(pointer));
    MarkCopied(table);
    changes.progress.tables.push_back(&table);
  }
  return absl::OkStatus();
}

// Reading rows for a hash costs far less than having the server compare them.
absl::StatusOr<bool> Poller::IsUnchanged(Turn& turn, const Table& table,
                                         Selection& selection) {
  const auto last = last_reads_.find(table.name());
  if (last == last_reads_.end() || last->second.had_changed ||
      last->second.was_whole != selection.is_whole || selection.rows.empty() ||
      !selection.deleted.empty() || IsCopy(table, selection)) {
    return false;
  }
  TableReader reader = ReaderFor(*database_, table, selection);
  DQ_TRY(reader.Skim(selection.rows, turn.stop()));
  return reader.digest() == last->second.digest;
}

absl::Status Poller::PutRows(Turn& turn, Table& table, Selection& selection,
                             Changes& changes) {
  if (!changes.luw) {
    DQ_ASSIGN(changes.luw, PendingLuw::Begin(turn));
  }
  PendingLuw& luw = *changes.luw;
  std::optional<CopyMeter> meter;
  if (IsCopy(table, selection)) {
    if (table.memo.copy_reason().empty()) {
      table.memo.set_copy_reason(selection.reason);
    }
    meter.emplace(turn, table, selection.source->estimated_rows,
                  ++changes.copies_begun, changes.copies);
  }
  if (selection.is_whole) {
    DQ_TRY(luw.BeginSnapshot(table));
  } else if (!selection.deleted.empty()) {
    // Deletions come first, because a deleted key and a new one may be the same
    // once they are read as fields.
    DQ_TRY(TableReader(*database_, table, TableReader::Columns::kKey)
               .Read(selection.deleted,
                     [&](auto row) { return luw.Delete(table, row); }));
  }
  TableReader reader = ReaderFor(*database_, table, selection);
  DQ_TRY(reader.Read(selection.rows, [&](auto row) {
    if (meter) {
      meter->CountRow();
    }
    return luw.Put(table, row);
  }));
  if (meter) {
    meter->Finish();
  }
  const auto last = last_reads_.find(table.name());
  const bool had_changed =
      last != last_reads_.end() && last->second.digest != reader.digest();
  last_reads_[table.name()] = {selection.is_whole, reader.digest(),
                               had_changed};
  return absl::OkStatus();
}

absl::Status Poller::ClearNotes(const std::vector<Selection>& selections) {
  for (const Selection& selection : selections) {
    absl::Status status = selection.clear_notes ? selection.clear_notes(writer_)
                                                : absl::OkStatus();
    if (sql::IsConnectionLost(status)) {
      return status;
    }
    if (!status.ok()) {
      context_.NoticeOnce(fmt::format(
          "warning: the notes of {} stay, so it will be read whole: {}",
          selection.source->name.ToString(), MessageOf(status)));
    }
  }
  return absl::OkStatus();
}

absl::Status Poller::Explain(const absl::Status& error,
                             const Tables& known) const {
  if (!inventory_ || !absl::IsFailedPrecondition(error) ||
      sql::IsTemporary(error) || PlaceOf(error)) {
    return error;
  }
  // MariaDB says this of a table that was truncated, too.
  bool was_altered = MessageOf(error).find("Table definition has changed") !=
                     std::string_view::npos;
  if (!was_altered) {
    const auto catalog = Catalog::Of(writer_, context_.pipeline);
    const auto now = TakeInventory(context_, writer_, *catalog, known);
    was_altered =
        now.ok() && ShapesIn(now->report) != ShapesIn(inventory_->report);
  }
  return was_altered ? sql::DatabaseError(
                           sql::Trouble::kBusy,
                           fmt::format("a table was altered while it was being "
                                       "read ({})",
                                       MessageOf(error)))
                     : error;
}

}  // namespace deltaq::pipeline::polled
