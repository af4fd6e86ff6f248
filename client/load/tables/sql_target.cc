#include "client/load/tables/sql_target.h"

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/load/tables/ownership.h"
#include "client/load/tables/row_limits.h"
#include "client/sql/drivers.h"
#include "client/sql/native_types.h"
#include "deltaq/consumer.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

// Another loader can get in the way once for each table that we create.
constexpr int kSchemaAttempts = 5;

// PostgreSQL holds several locks for each new table until the commit.
constexpr size_t kTablesCreatedAtOnce = 100;

sql::TableName NameOf(const Destination& destination,
                      const std::string& own_schema) {
  return {destination.table,
          destination.schema == own_schema ? "" : destination.schema};
}

absl::Status CheckDestinations(
    const sql::Dialect& dialect, const std::string& own_schema,
    const std::map<std::string, Destination>& destinations) {
  std::map<std::pair<std::string, std::string>, std::string> source_by_table;
  for (const auto& [source, destination] : destinations) {
    const sql::TableName name = NameOf(destination, own_schema);
    // Only PostgreSQL tells "Items" from "items" for certain.
    const bool ignores_case = dialect.product() != sql::Product::kPostgres;
    const auto [first, is_first] = source_by_table.emplace(
        std::pair(name.schema, ignores_case ? absl::AsciiStrToLower(name.table)
                                            : name.table),
        source);
    if (!name.schema.empty() && !dialect.traits().reaches_other_schemas) {
      return Error(Reason::kUnsupported,
                   fmt::format("{} cannot have its own schema {}: only "
                               "PostgreSQL takes one for each table. Give it "
                               "another table with --table SOURCE=TABLE",
                               source, name.schema));
    }
    if (!is_first) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("{} and {} cannot share table {}: give each "
                               "its own with --table SOURCE=TABLE",
                               first->second, source, name));
    }
  }
  return absl::OkStatus();
}

absl::Status TargetMoved() {
  return Error(Reason::kPointerMoved,
               "another loader has moved the target's checkpoint");
}

// Whether the request does more to the table than write records.
bool Alters(const TableDemand& demand) {
  return demand.begins || demand.view.has_change();
}

}  // namespace

SqlTarget::SqlTarget(SqlTargetOptions options) : options_(std::move(options)) {}

SqlTarget::~SqlTarget() = default;

absl::StatusOr<Destination> SqlTarget::DestinationOf(
    const std::string& source) const {
  const auto found = options_.destinations.find(source);
  if (found != options_.destinations.end()) {
    return found->second;
  }
  if (!options_.other_kind) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("the request has the DataSource {0}, which has no "
                             "kind of target; load with --as {0}=KIND",
                             source));
  }
  return Destination{options_.other_table.value_or(source),
                     *options_.other_kind};
}

absl::Status SqlTarget::SetVariant(const std::string& source,
                                   const std::string& variant) {
  DQ_ASSIGN(Destination destination, DestinationOf(source));
  if (std::exchange(destination.variant, variant) != variant) {
    options_.destinations[source] = std::move(destination);
    tables_.erase(source);
    newly_prepared_.erase(source);
  }
  return absl::OkStatus();
}

sql::TableName SqlTarget::TableOf(const Destination& destination) const {
  return NameOf(destination, own_schema_);
}

absl::StatusOr<sql::Connection*> SqlTarget::Session() {
  DQ_TRY(Connect());
  DQ_TRY(FinishWriting());
  return db_.get();
}

absl::StatusOr<TargetKind> SqlTarget::KindOf(const std::string& source) const {
  DQ_ASSIGN(const Destination destination, DestinationOf(source));
  return destination.kind;
}

absl::StatusOr<Layout> SqlTarget::LayOut(const v1::SourceView& view,
                                         const sql::Dialect& dialect,
                                         sql::NativeTypes& native_types) const {
  DQ_ASSIGN(const Destination destination, DestinationOf(view.source()));
  DQ_ASSIGN(SchemaPtr schema, SchemaOf(view));
  DQ_ASSIGN(Layout layout, LayoutOf(dialect, NameOf(destination, own_schema_),
                                    destination.kind, std::move(schema)));
  DQ_TRY(UseNativeTypes(native_types, layout));
  layout.source =
      destination.source.empty() ? view.source() : destination.source;
  layout.variant = destination.variant;
  // Loaders with their own tables in another schema cannot see our entry.
  if (!layout.name.schema.empty()) {
    layout.owner = options_.subscriber.ToString();
  }
  return layout;
}

absl::Status SqlTarget::LayOutTables(const std::vector<TableDemand>& demands) {
  sql::NativeTypes native_types(*db_);
  for (const TableDemand& demand : demands) {
    DQ_ASSIGN(Layout layout, LayOut(demand.view, db_->dialect(), native_types));
    tables_[demand.view.source()] = {demand, demand.view.SerializeAsString(),
                                     std::move(layout)};
    newly_prepared_.insert(demand.view.source());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<sql::Connection>> SqlTarget::OpenSession(
    const sql::OpenOptions& options) {
  DQ_ASSIGN(auto db, sql::Open(options_.url, options));
  has_connected_ = true;
  if (!options_.schema.empty()) {
    DQ_TRY(db->dialect().UseSchema(*db, options_.schema));
  }
  DQ_ASSIGN(own_schema_, db->dialect().CurrentSchema(*db));
  if (own_schema_.empty()) {
    own_schema_ = options_.schema;
  }
  DQ_TRY(CheckDestinations(db->dialect(), own_schema_, options_.destinations));
  return db;
}

absl::Status SqlTarget::Connect() {
  if (db_) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(auto db, OpenSession({.create = true}));
  DQ_ASSIGN(waits_for_rivals_, db->dialect().LimitLockWaits(*db));
  db_ = std::move(db);
  prepared_init_.reset();
  checked_checkpoints_.reset();
  return ChangeSchema([&]() -> absl::Status {
    DQ_TRY(CreateBookkeeping(*db_, options_.subscriber));
    for (const auto& [source, destination] : options_.destinations) {
      if (const auto name = NameOf(destination, own_schema_);
          !name.schema.empty()) {
        DQ_TRY(MakeRoomForEntry(*db_, name));
      }
    }
    return db_->dialect().traits().needs_probe ? ProbeRollback(*db_)
                                               : absl::OkStatus();
  });
}

absl::Status SqlTarget::LockSession() {
  absl::Status locked =
      db_->dialect().LockSession(*db_, options_.subscriber.ToString());
  if (!locked.ok()) {
    db_.reset();
  }
  return locked;
}

void SqlTarget::UnlockSession() {
  if (db_ && !db_->dialect().UnlockSession(*db_).ok()) {
    db_.reset();
  }
}

// `change` looks before each step, so it can be run again if another loader
// took a step first.
absl::Status SqlTarget::ChangeSchema(
    const std::function<absl::Status()>& change) {
  const auto attempt = [&]() -> absl::Status {
    if (!db_->dialect().traits().transactional_ddl) {
      return change();
    }
    DQ_ASSIGN(auto transaction,
              sql::Transaction::Begin(*db_, sql::Access::kWrite));
    DQ_TRY(change());
    return transaction.Commit();
  };
  absl::Status status = attempt();
  for (int i = 1; i < kSchemaAttempts && !status.ok() && !IsTransient(status) &&
                  ReasonOf(status) != Reason::kUnsupported &&
                  SourcesToReload(status).empty();
       ++i) {
    status = attempt();
  }
  if (!status.ok()) {
    db_.reset();
  }
  return status;
}

std::vector<const v1::SourceView*> SqlTarget::KeepPrepared(
    const SourceViews& views, std::optional<RequestId> init) {
  if (!init || prepared_init_ != init) {
    tables_.clear();
  }
  std::vector<const v1::SourceView*> unprepared;
  std::string bytes;
  for (const v1::SourceView& view : views) {
    view.SerializeToString(&bytes);
    const auto table = tables_.find(view.source());
    if (table == tables_.end() || table->second.view_bytes != bytes) {
      tables_.erase(view.source());
      unprepared.push_back(&view);
    }
  }
  if (tables_.size() + unprepared.size() > static_cast<size_t>(views.size())) {
    std::set<std::string_view> wanted;
    for (const v1::SourceView& view : views) {
      wanted.insert(view.source());
    }
    std::erase_if(tables_, [&](const auto& table) {
      return !wanted.contains(table.first);
    });
  }
  std::erase_if(newly_prepared_, [&](const std::string& source) {
    return !tables_.contains(source);
  });
  return unprepared;
}

absl::Status SqlTarget::Prepare(const SourceViews& views,
                                std::optional<RequestId> init) {
  DQ_TRY(Connect());
  // Before an init deletes rows, we always check anew whose they are.
  const auto unprepared = KeepPrepared(views, init);
  if (unprepared.empty() && init && prepared_init_ == init) {
    return absl::OkStatus();
  }
  prepared_init_.reset();
  DQ_TRY(LockSession());
  DQ_TRY(init ? ChangeSchema([&] { return PrepareForDelta(unprepared, *init); })
              : PrepareForInit(views));
  prepared_init_ = init;
  UnlockSession();
  return absl::OkStatus();
}

// Start alters the tables, because that may need their rows to be deleted.
absl::Status SqlTarget::PrepareForInit(const SourceViews& views) {
  std::vector<TableDemand> demands;
  for (const v1::SourceView& view : views) {
    demands.push_back({.view = view, .begins = true});
  }
  DQ_TRY(ChangeSchema([&] { return LayOutTables(demands); }));
  const auto claim = [&](const TableDemand& demand) -> absl::Status {
    const Layout& layout = tables_.at(demand.view.source()).layout;
    if (options_.creates_tables_with_rows &&
        db_->dialect().traits().transactional_ddl) {
      DQ_ASSIGN(const auto columns,
                db_->dialect().ListColumns(*db_, layout.name));
      if (columns.empty()) {
        return PrepareToCreate(*db_, layout);
      }
    }
    return ExplainIfTooLarge(
        layout, ClaimTable(*db_, options_.subscriber, demand, layout));
  };
  for (size_t first = 0; first < demands.size();
       first += kTablesCreatedAtOnce) {
    const size_t end = std::min(first + kTablesCreatedAtOnce, demands.size());
    DQ_TRY(ChangeSchema([&]() -> absl::Status {
      for (size_t i = first; i < end; ++i) {
        DQ_TRY(claim(demands[i]));
      }
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

absl::Status SqlTarget::PrepareForDelta(
    std::span<const v1::SourceView* const> views, RequestId init) {
  // Views from before another loader's change request would undo that change.
  DQ_ASSIGN(const auto checkpoint, LockCheckpoint(*db_, options_.subscriber));
  if (!checkpoint || RequestId{checkpoint->init()} != init) {
    return TargetMoved();
  }
  std::vector<TableDemand> demands;
  for (const v1::SourceView* view : views) {
    demands.push_back({.view = *view, .init = init});
  }
  return PrepareTables(demands);
}

absl::Status SqlTarget::PrepareTables(const std::vector<TableDemand>& demands) {
  DQ_TRY(LayOutTables(demands));
  // The error names all lost tables' DataSources, so that one reload mends
  // them.
  absl::Status lost;
  for (const TableDemand& demand : demands) {
    PreparedTable& table = tables_.at(demand.view.source());
    auto columns = PrepareTable(*db_, options_.subscriber, table.demand,
                                table.layout, options_.notify);
    if (!SourcesToReload(columns.status()).empty()) {
      lost = lost.ok() ? columns.status()
                       : WithSourceToReload(lost, table.layout.source);
      if (IsReloadDue(columns.status())) {
        lost = WithReloadDue(lost);
      }
      continue;
    }
    DQ_TRY(ExplainIfTooLarge(table.layout, columns.status()));
    table.columns = *std::move(columns);
  }
  return lost;
}

absl::StatusOr<std::optional<v1::Checkpoint>> SqlTarget::Begin() {
  DQ_TRY(Connect());
  DQ_TRY(LockSession());
  const auto lock = [this] {
    const absl::Status begun = db_->Begin(sql::Access::kWrite);
    return begun.ok() ? LockCheckpoint(*db_, options_.subscriber) : begun;
  };
  auto checkpoint = lock();
  if (waits_for_rivals_ && sql::IsBusy(checkpoint.status())) {
    options_.notify(
        "waiting for a lock on deltaq_checkpoints, which another loader or "
        "session holds");
  }
  while (waits_for_rivals_ && sql::IsBusy(checkpoint.status())) {
    db_->Rollback();
    checkpoint = lock();
  }
  if (!checkpoint.ok()) {
    db_.reset();
  }
  return checkpoint;
}

absl::StatusOr<std::vector<TableDemand>> SqlTarget::DemandsOf(
    const v1::Request& request) {
  std::vector<TableDemand> demands;
  const auto unprepared = KeepPrepared(
      request.sources(), request.has_start()
                             ? std::optional(RequestId{request.start().init()})
                             : std::nullopt);
  for (const v1::SourceView* const pointer : unprepared) {
    const v1::SourceView& view = *pointer;
    DQ_ASSIGN(const Destination destination, DestinationOf(view.source()));
    const TargetKind kind = destination.kind;
    const bool replaces = view.change().replaces_rows();
    TableDemand demand{
        .view = view,
        .init = RequestId{request.start().init()},
        .begins = !request.has_start() || replaces,
        .deletes_rows = (request.mode() == v1::REQUEST_MODE_INIT &&
                         kind != TargetKind::kHistory) ||
                        (replaces && !KeepsPast(kind))};
    if (demand.deletes_rows) {
      DQ_ASSIGN(const auto entry, FindTableEntry(*db_, TableOf(destination)));
      demand.drops_old_columns =
          entry && entry->kind != StoredKind({.kind = kind,
                                              .variant = destination.variant});
    }
    if (view.has_change() && !demand.begins) {
      // A DataSource can be added without data.
      DQ_ASSIGN(const bool is_loaded,
                HasLoaded(*db_, options_.subscriber,
                          destination.source.empty() ? view.source()
                                                     : destination.source,
                          demand.init));
      demand.begins = !is_loaded;
    }
    demand.adopts_rows =
        demand.begins && !replaces && request.mode() != v1::REQUEST_MODE_INIT;
    demands.push_back(std::move(demand));
  }
  return demands;
}

absl::Status SqlTarget::AlterTables(const v1::Request& request) {
  DQ_ASSIGN(const std::vector<TableDemand> demands, DemandsOf(request));
  if (db_->dialect().traits().transactional_ddl) {
    return PrepareTables(demands);
  }
  // DDL would commit the transaction, so that begins again afterwards.
  DQ_ASSIGN(const auto before, LockCheckpoint(*db_, options_.subscriber));
  db_->Rollback();
  const absl::Status prepared = PrepareTables(demands);
  DQ_TRY(db_->Begin(sql::Access::kWrite));
  DQ_TRY(prepared);
  DQ_ASSIGN(const auto after, LockCheckpoint(*db_, options_.subscriber));
  const auto bytes = [](const std::optional<v1::Checkpoint>& checkpoint) {
    return checkpoint.value_or(v1::Checkpoint()).SerializeAsString();
  };
  return bytes(before) == bytes(after) ? absl::OkStatus() : TargetMoved();
}

absl::Status SqlTarget::AdvanceUnchangedTables(const v1::Request& request) {
  std::vector<sql::TableName> names;
  for (auto& [source, table] : tables_) {
    if (Alters(table.demand)) {
      continue;
    }
    names.push_back(table.layout.name);
    table.demand.init = next_init_;
    for (ColumnEntry& column : table.columns) {
      column.init = next_init_;
    }
  }
  return AdvanceEntries(*db_, options_.subscriber, names,
                        RequestId{request.start().init()}, next_init_);
}

absl::Status SqlTarget::Start(const v1::Request& request) {
  request_ = RequestId{request.id()};
  appended_.clear();
  next_init_ = RequestId{request.end().init()};
  if (!request.has_start() || request.changes()) {
    DQ_TRY(AlterTables(request));
  }
  DQ_TRY(StoreCheckpoint(*db_, options_.subscriber, request,
                         checked_checkpoints_));
  for (const std::string& source : newly_prepared_) {
    PreparedTable& table = tables_.at(source);
    if (Alters(table.demand)) {
      DQ_TRY(Recheck(table));
      DQ_TRY(StoreTableEntry(
          *db_, table.layout.name,
          EntryFor(options_.subscriber, table.layout, next_init_)));
    }
    DQ_TRY(CompleteAlteration(
        *db_, table.demand, table.layout,
        Alters(table.demand) ? next_init_ : table.demand.init, table.columns));
  }
  return request.changes() ? AdvanceUnchangedTables(request) : absl::OkStatus();
}

absl::Status SqlTarget::Recheck(PreparedTable& table) {
  const sql::Dialect& dialect = db_->dialect();
  const Layout& layout = table.layout;
  const auto stamp = dialect.LockTable(*db_, layout.name);
  if (stamp.ok() && *stamp && *stamp == table.checked) {
    return absl::OkStatus();
  }
  if (sql::IsBusy(stamp.status())) {
    return sql::DatabaseError(
        sql::Trouble::kBusy,
        fmt::format("table {} is locked by another session", layout.name));
  }
  const auto info = stamp.ok() ? RecheckTable(*db_, layout) : stamp.status();
  if (info.ok()) {
    table.checked = *stamp;
    table.hides_conflicts = info->hides_conflicts;
    return absl::OkStatus();
  }
  // The request has failed, and PostgreSQL answers no question until it ends.
  db_->Rollback();
  const auto columns = dialect.ListColumns(*db_, layout.name);
  return columns.ok() && columns->empty() && !layout.is_uncommitted
             ? LostTable(options_.subscriber, layout, "does not exist")
             : info.status();
}

absl::Status SqlTarget::WriteTo(const std::string& source) {
  if (writer_ && writing_ == source) {
    return absl::OkStatus();
  }
  DQ_TRY(FinishWriting());
  PreparedTable& table = tables_.at(source);
  const Layout& layout = table.layout;
  DQ_TRY(Recheck(table));
  writer_ = WriterFor(*db_, layout, table.hides_conflicts);
  writing_ = source;
  return absl::OkStatus();
}

absl::Status SqlTarget::FinishWriting() {
  const std::unique_ptr<Writer> writer = std::move(writer_);
  return writer
             ? ExplainIfTooLarge(tables_.at(writing_).layout, writer->Finish())
             : absl::OkStatus();
}

absl::Status SqlTarget::Check(const Layout& layout, const RecordBatch& records,
                              bool only_keys) {
  if (records.empty()) {
    return absl::OkStatus();
  }
  if (ChecksInDatabase(db_->dialect(), layout, records)) {
    DQ_TRY(ExplainIfTooLarge(layout, writer_->Pause()));
  }
  if (!only_keys) {
    DQ_TRY(CheckRowsFitStatements(*db_, layout, records));
  }
  return CheckRecords(*db_, layout, records, only_keys);
}

absl::Status SqlTarget::Merge(const v1::SourceView& view,
                              const NetChanges& changes) {
  DQ_TRY(WriteTo(view.source()));
  const Layout& layout = tables_.at(view.source()).layout;
  DQ_TRY(Check(layout, changes.deleted, /*only_keys=*/true));
  DQ_TRY(Check(layout, changes.written, /*only_keys=*/false));
  if (!changes.deleted.empty()) {
    DQ_TRY(ExplainIfTooLarge(layout, writer_->Delete(changes.deleted)));
  }
  return ExplainIfTooLarge(layout, changes.written_are_new
                                       ? writer_->UpsertNew(changes.written)
                                       : writer_->Upsert(changes.written));
}

absl::Status SqlTarget::Append(const v1::SourceView& view,
                               const RecordBatch& records) {
  DQ_TRY(WriteTo(view.source()));
  const Layout& layout = tables_.at(view.source()).layout;
  DQ_TRY(Check(layout, records, /*only_keys=*/false));
  uint64_t& appended = appended_[view.source()];
  DQ_TRY(ExplainIfTooLarge(layout,
                           writer_->Append(records, {request_, appended})));
  appended += records.size();
  return absl::OkStatus();
}

absl::Status SqlTarget::Commit() {
  DQ_TRY(FinishWriting());
  DQ_TRY(db_->Commit());
  prepared_init_ = next_init_;
  for (const std::string& source : std::exchange(newly_prepared_, {})) {
    PreparedTable& table = tables_.at(source);
    // The request is committed, and the next Prepare tries this again.
    const absl::Status dropped = DropRemovedColumns(
        *db_, table.layout.name, table.columns, options_.notify);
    if (!dropped.ok() || Alters(table.demand)) {
      tables_.erase(source);
    }
  }
  UnlockSession();
  return absl::OkStatus();
}

void SqlTarget::Rollback() {
  writer_.reset();
  prepared_init_.reset();
  db_->Rollback();
  UnlockSession();
}

bool SqlTarget::IsTransient(const absl::Status& status) const {
  // A database that has never answered is more likely misnamed than down.
  return sql::IsBusy(status) ||
         (has_connected_ && sql::IsConnectionLost(status));
}

absl::StatusOr<std::optional<v1::Checkpoint>> SqlTarget::BeginRead(
    const SourceViews& views) {
  EndRead();
  DQ_ASSIGN(auto db, OpenSession({}));
  DQ_ASSIGN(auto present, OpenSession({}));
  const sql::Dialect& dialect = db->dialect();
  sql::NativeTypes native_types(*present);
  auto read = std::make_unique<ConsistentRead>(
      std::move(db), std::move(present), options_.subscriber);
  for (const v1::SourceView& view : views) {
    DQ_ASSIGN(Layout layout, LayOut(view, dialect, native_types));
    DQ_TRY(read->AddTable(view, std::move(layout)));
  }
  DQ_ASSIGN(auto checkpoint, read->Begin());
  read_ = std::move(read);
  return checkpoint;
}

absl::Status SqlTarget::Scan(const std::string& source,
                             const RowVisitor& visit) {
  if (read_) {
    return read_->Scan(source, visit);
  }
  DQ_TRY(FinishWriting());
  return ScanTable(*db_, tables_.at(source).layout, visit);
}

}  // namespace deltaq::load
