// A source that is one entity set of an ODP service. The set is its only table.

#include <algorithm>

#include "absl/time/clock.h"
#include "base/try.h"
#include "client/extract/triggers.h"
#include "client/odata/service.h"
#include "client/pipeline/copy_meter.h"
#include "client/pipeline/definitions.h"
#include "client/pipeline/obstacles.h"
#include "client/pipeline/odata/row_spool.h"
#include "client/pipeline/pending_luw.h"
#include "client/pipeline/pipeline_file.h"
#include "client/sdk/retry.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::pipeline {
namespace {

// What TableMemo::pointer holds for an entity set.
struct SetPointer {
  static SetPointer Parse(std::string_view stored) {
    const auto time = text::ToInteger<int64_t>(text::ConsumeDigits(stored));
    text::Consume(stored, " ");
    return {absl::FromUnixMillis(time.value_or(0)), std::string(stored)};
  }

  std::string ToString() const {
    return fmt::format("{} {}", absl::ToUnixMillis(copy_time), cursor);
  }

  absl::Time copy_time;
  // Empty if the set is read with snapshots.
  std::string cursor;
};

// Returns the table's schema with the names that the service uses.
SchemaPtr PropertiesOf(const Table& table) {
  std::vector<Field> fields = table.schema->fields();
  for (int i = 0; i < table.memo.columns_size(); ++i) {
    fields[i].name = table.memo.columns(i).name();
  }
  return std::make_shared<const Schema>(std::move(fields));
}

class ODataSource final : public Source {
 public:
  explicit ODataSource(const Context& context)
      : context_(context),
        name_{.table = context.pipeline.odata.address.set},
        settings_(context.pipeline.SettingsOf(name_)),
        service_(context.pipeline.odata, context.stop) {}

  sql::Connection* database() override { return nullptr; }

  absl::StatusOr<SourceReport> Inspect(const std::string& /*position*/,
                                       const Tables& tables) override {
    SourceReport report;
    if (!context_.pipeline.Includes(name_)) {
      return report;
    }
    DQ_ASSIGN(const odata::EntitySet set, service_.FetchMetadata());
    report.obstacles = FindKeyObstacles(set);
    if (!report.obstacles.empty()) {
      return report;
    }
    const SourceTable& table = report.tables.emplace_back(Describe(set));
    if (table.method == Method::kDeltaToken &&
        !WhyTableNeedsCopy(context_.pipeline, tables, table).empty()) {
      report.steps.push_back(fmt::format(
          "subscribe to {} with an init, which replaces any subscription that "
          "this user has to it",
          name_.table));
    }
    return report;
  }

  absl::Status Follow(Turn& turn) override {
    do {
      const absl::Time start = absl::Now();
      DQ_TRY(Poll(turn, nullptr));
      context_.vital_signs->NoteCaughtUp(start);
    } while (Pause(context_.pipeline.every, turn.stop()));
    return turn.Check();
  }

  absl::Status CatchUp(Turn& turn) override { return Poll(turn, nullptr); }

  absl::StatusOr<std::unique_ptr<SourceRead>> CatchUpAndRead(
      Turn& turn) override {
    auto spool = std::make_unique<RowSpool>();
    DQ_TRY(Poll(turn, spool.get()));
    return spool;
  }

  absl::StatusOr<std::vector<std::string>> Remove() override {
    DQ_ASSIGN(const odata::EntitySet set, service_.FetchMetadata());
    std::vector<std::string> sentences;
    if (set.tracks_changes) {
      DQ_ASSIGN(const bool has_ended, service_.Terminate());
      if (has_ended) {
        sentences.push_back("ended the subscription to " + name_.table);
      }
    }
    return sentences;
  }

 private:
  std::vector<Obstacle> FindKeyObstacles(const odata::EntitySet& set) const {
    std::vector<Obstacle> obstacles;
    if (settings_.key.empty() && !set.HasUsableKey()) {
      obstacles.push_back(
          {fmt::format("the key of {} has all of its properties or none, so a "
                       "changed row would look like a new one. Name its key",
                       name_.table),
           fmt::format("[tables.{}]\nkey = [\"...\"]",
                       TomlString(name_.table))});
    }
    for (const std::string& name : settings_.key) {
      if (std::ranges::count(set.properties, name, &odata::Property::name) ==
          0) {
        obstacles.push_back(
            {fmt::format("key of {} names {}, which is not one of its columns",
                         name_.table, name)});
      }
    }
    return obstacles;
  }

  SourceTable Describe(const odata::EntitySet& set) const {
    const bool wants_snapshots =
        settings_.method.value_or(context_.pipeline.method) ==
        Method::kSnapshot;
    SourceTable table{.name = name_,
                      .absent_columns = set.unreadable,
                      .method = set.tracks_changes && !wants_snapshots
                                    ? Method::kDeltaToken
                                    : Method::kSnapshot};
    if (!set.tracks_changes && !wants_snapshots) {
      table.remarks.emplace_back(
          "the service does not track its changes, so each look reads it "
          "whole");
    }
    for (const std::string& name : set.unreadable) {
      table.remarks.push_back(fmt::format(
          "{} does not arrive, because no field holds its type", name));
    }
    std::string shape = context_.pipeline.odata.address.Hash();
    shape += MethodName(table.method);
    for (const odata::Property& property : set.properties) {
      const SourceColumn& column = table.columns.emplace_back(SourceColumn{
          .name = property.name,
          .type = property.type.ToString(),
          .key = settings_.key.empty()
                     ? property.key
                     : std::ranges::count(settings_.key, property.name) != 0,
          .key_figure = property.key_figure});
      shape += fmt::format("\n{} {} {}", column.name, column.type, column.key);
    }
    table.shape = extract::ShortHash(shape);
    return table;
  }

  // Queues what is new. Unless `spool` is null, it gets the table's rows as of
  // the moment up to which they are queued.
  absl::Status Poll(Turn& turn, RowSpool* spool) {
    DQ_ASSIGN(const SourceReport report,
              Inspect(turn.position(), turn.tables()));
    DQ_TRY(RefuseObstacles(report.obstacles));
    const bool needs_defining =
        NeedsDefining(context_.pipeline, turn.tables(), report);
    if (needs_defining) {
      turn.SetActivity("defining tables");
      DQ_TRY(DefineTables(turn, /*database=*/nullptr, report).status());
    }
    for (const SourceTable& source : report.tables) {
      DQ_TRY(Queue(turn, turn.tables().at(name_), source.method, spool));
    }
    if (needs_defining) {
      DQ_TRY(TidyDefinitions(turn));
    }
    turn.SetActivity("polling " + ReportTables(turn, report));
    return absl::OkStatus();
  }

  absl::Status Queue(Turn& turn, Table& table, Method method, RowSpool* spool) {
    const bool is_due =
        settings_.snapshot_every &&
        absl::Now() - SetPointer::Parse(table.memo.pointer()).copy_time >=
            *settings_.snapshot_every;
    if (method == Method::kDeltaToken && table.memo.copy_reason().empty() &&
        !is_due) {
      absl::Status status = spool != nullptr
                                ? SpoolAndQueue(turn, table, *spool)
                                : QueueAllDeltas(turn, table);
      // A delta keeps a refused row even after the source has corrected it.
      const bool has_refused_row = ReasonOf(status) == Reason::kMismatch ||
                                   ReasonOf(status) == Reason::kInvalidRecord;
      if (!odata::NeedsNewInit(status) && !has_refused_row) {
        return status;
      }
      DQ_TRY(turn.Check());
      context_.on_notice(fmt::format(
          "warning: {}; taking a new init as a snapshot", MessageOf(status)));
      table.memo.set_copy_reason("no delta can continue from its token");
    }
    return QueueWhole(turn, table, method, spool);
  }

  // The first delta may only repeat one that an earlier turn failed to store.
  absl::Status QueueAllDeltas(Turn& turn, Table& table) {
    const std::string pointer = table.memo.pointer();
    DQ_TRY(QueueDelta(turn, table, nullptr));
    return table.memo.pointer() == pointer ? absl::OkStatus()
                                           : QueueDelta(turn, table, nullptr);
  }

  // Catching up first keeps the last delta small, which stays in memory.
  absl::Status SpoolAndQueue(Turn& turn, Table& table, RowSpool& spool) {
    DQ_TRY(QueueAllDeltas(turn, table));
    DQ_TRY(spool.StartOver(table));
    odata::RecordDecoder decoder(
        {.set = name_.table, .schema = PropertiesOf(table)},
        [&](RecordMode /*mode*/, std::span<const Value> row) {
          DQ_TRY(turn.Check());
          return spool.AddRow(row);
        });
    DQ_TRY(service_.ReadFull(decoder));
    return QueueDelta(turn, table, &spool);
  }

  absl::Status QueueDelta(Turn& turn, Table& table, RowSpool* spool) {
    // Asking with a token that another process has passed would rewind it.
    DQ_TRY(turn.Check());
    DQ_ASSIGN(PendingLuw luw, PendingLuw::Begin(turn));
    odata::RecordDecoder decoder(
        {.set = name_.table,
         .schema = PropertiesOf(table),
         .process = FindProcess(table.definition.process),
         .keeps_state = true,
         .is_delta = true},
        [&](RecordMode mode, std::span<const Value> row) {
          if (spool != nullptr) {
            spool->AddChange(mode, row);
          }
          return mode == RecordMode::kDelete ? luw.Delete(table, row)
                                             : luw.Put(table, row);
        });
    SetPointer pointer = SetPointer::Parse(table.memo.pointer());
    DQ_ASSIGN(pointer.cursor, service_.ReadDelta(pointer.cursor, decoder));
    if (decoder.entities() == 0 && pointer.ToString() == table.memo.pointer()) {
      return absl::OkStatus();
    }
    table.memo.set_pointer(pointer.ToString());
    return luw.Commit({.tables = {&table}}).status();
  }

  absl::Status QueueWhole(Turn& turn, Table& table, Method method,
                          RowSpool* spool) {
    DQ_ASSIGN(PendingLuw luw, PendingLuw::Begin(turn));
    DQ_TRY(luw.BeginSnapshot(table));
    if (spool != nullptr) {
      DQ_TRY(spool->StartOver(table));
    }
    std::optional<CopyMeter> meter;
    if (!table.memo.copy_reason().empty()) {
      meter.emplace(turn, table, /*estimated_rows=*/0, 1, 1);
    }
    odata::RecordDecoder decoder(
        {.set = name_.table, .schema = PropertiesOf(table)},
        [&](RecordMode /*mode*/, std::span<const Value> row) {
          if (meter) {
            meter->CountRow();
          }
          DQ_TRY(spool != nullptr ? spool->AddRow(row) : absl::OkStatus());
          return luw.Put(table, row);
        });
    SetPointer pointer{.copy_time = absl::Now()};
    if (method == Method::kDeltaToken) {
      DQ_ASSIGN(pointer.cursor, service_.ReadInit(decoder));
    } else {
      DQ_TRY(service_.ReadFull(decoder));
    }
    if (meter) {
      meter->Finish();
    }
    table.memo.set_pointer(pointer.ToString());
    MarkCopied(table);
    return luw.Commit({.tables = {&table}}).status();
  }

  const Context& context_;
  const TableName name_;
  const TableSettings& settings_;
  odata::Service service_;
};

}  // namespace

std::unique_ptr<Source> OpenODataSource(const Context& context) {
  return std::make_unique<ODataSource>(context);
}

}  // namespace deltaq::pipeline
