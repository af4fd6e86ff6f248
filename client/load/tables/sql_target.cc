#include "client/load/tables/sql_target.h"

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "client/load/tables/ownership.h"
#include "client/load/tables/row_limits.h"
#include "client/sql/native_types.h"
#include "deltaq/consumer.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

// Another loader can get in the way once for each table that we create.
constexpr int kSchemaAttempts = 5;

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

// Completes a timestamp of six decimals.
void AddSeventhDigit(const FieldType& type,
                     std::optional<std::string_view> digit,
                     std::optional<std::string>& timestamp) {
  if (!timestamp || digit == "0") {
    return;
  }
  std::string buffer;
  const auto value = ParseValue(type, *timestamp, buffer);
  if (value.ok() && !IsNull(*value) && digit && digit->size() == 1) {
    timestamp =
        FormatValue(type, std::get<Int128>(*value) + ((*digit)[0] - '0'));
  } else {
    *timestamp += fmt::format(" and {} x 100 ns", digit.value_or("null"));
  }
}

void ReadRow(const Layout& layout, const sql::Rows& rows, CanonicalRow& row) {
  for (size_t i = 0; i < layout.columns.size(); ++i) {
    const TableColumn& column = layout.columns[i];
    const std::optional<std::string_view> cell = rows.cell(i);
    if (column.content == TableColumn::Content::kSeventhDigit) {
      AddSeventhDigit(layout.columns[column.field].type, cell,
                      row[column.field]);
    } else if (cell && !column.native_type.empty()) {
      row[i] = CanonicalCell(column.type, sql::NativeCell(column, *cell));
    } else if (column.content == TableColumn::Content::kField) {
      row[i] = cell ? std::optional(CanonicalCell(column.type, *cell))
                    : std::nullopt;
    }
  }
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

absl::StatusOr<TargetKind> SqlTarget::KindOf(const std::string& source) const {
  DQ_ASSIGN(const Destination destination, DestinationOf(source));
  return destination.kind;
}

absl::Status SqlTarget::LayOutTables(const std::vector<TableDemand>& demands) {
  tables_.clear();
  sql::NativeTypes native_types(*db_);
  for (const TableDemand& demand : demands) {
    const std::string& source = demand.view.source();
    DQ_ASSIGN(const Destination destination, DestinationOf(source));
    DQ_ASSIGN(SchemaPtr schema, SchemaOf(demand.view));
    DQ_ASSIGN(Layout layout,
              LayoutOf(db_->dialect(), NameOf(destination, own_schema_),
                       destination.kind, std::move(schema)));
    DQ_TRY(UseNativeTypes(native_types, layout));
    if (!layout.name.schema.empty()) {
      layout.owner =
          options_.subscriber.system + " " + options_.subscriber.subscription;
    }
    tables_.emplace(source, PreparedTable{demand, std::move(layout)});
  }
  return absl::OkStatus();
}

absl::Status SqlTarget::Connect() {
  if (db_) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(auto db, sql::Open(options_.url, {.create = true}));
  has_connected_ = true;
  if (!options_.schema.empty()) {
    DQ_TRY(db->dialect().UseSchema(*db, options_.schema));
  }
  own_schema_ = options_.schema;
  if (db->dialect().traits().reaches_other_schemas) {
    DQ_ASSIGN(own_schema_, db->dialect().CurrentSchema(*db));
  }
  DQ_TRY(CheckDestinations(db->dialect(), own_schema_, options_.destinations));
  db_ = std::move(db);
  prepared_.clear();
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
  const Subscriber& subscriber = options_.subscriber;
  absl::Status locked = db_->dialect().LockSession(
      *db_, subscriber.system + " " + subscriber.subscription);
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
                  ReasonOf(status) != Reason::kUnsupported;
       ++i) {
    status = attempt();
  }
  if (!status.ok()) {
    db_.reset();
  }
  return status;
}

absl::Status SqlTarget::Prepare(const SourceViews& views,
                                std::optional<RequestId> init) {
  DQ_TRY(Connect());
  std::string wanted = std::to_string(Number(init.value_or(RequestId{})));
  for (const v1::SourceView& view : views) {
    view.AppendToString(&wanted);
  }
  // Before an init deletes rows, we always check anew whose they are.
  if (wanted == prepared_ && init) {
    return absl::OkStatus();
  }
  prepared_.clear();
  DQ_TRY(LockSession());
  DQ_TRY(ChangeSchema([&] {
    return init ? PrepareForDelta(views, *init) : PrepareForInit(views);
  }));
  prepared_ = wanted;
  UnlockSession();
  return absl::OkStatus();
}

// Start alters the tables, because that may need their rows to be deleted.
absl::Status SqlTarget::PrepareForInit(const SourceViews& views) {
  std::vector<TableDemand> demands;
  for (const v1::SourceView& view : views) {
    demands.push_back({.view = view, .begins = true});
  }
  DQ_TRY(LayOutTables(demands));
  for (const auto& [source, table] : tables_) {
    DQ_TRY(ExplainIfTooLarge(
        table.layout,
        ClaimTable(*db_, options_.subscriber, table.demand, table.layout)));
  }
  return absl::OkStatus();
}

absl::Status SqlTarget::PrepareForDelta(const SourceViews& views,
                                        RequestId init) {
  // Views from before another loader's change request would undo that change.
  DQ_ASSIGN(const auto checkpoint, LockCheckpoint(*db_, options_.subscriber));
  if (!checkpoint || RequestId{checkpoint->init()} != init) {
    return TargetMoved();
  }
  std::vector<TableDemand> demands;
  for (const v1::SourceView& view : views) {
    demands.push_back({.view = view, .init = init});
  }
  return PrepareTables(demands);
}

absl::Status SqlTarget::PrepareTables(const std::vector<TableDemand>& demands) {
  DQ_TRY(LayOutTables(demands));
  for (auto& [source, table] : tables_) {
    auto columns = PrepareTable(*db_, options_.subscriber, table.demand,
                                table.layout, options_.notify);
    DQ_TRY(ExplainIfTooLarge(table.layout, columns.status()));
    table.columns = *std::move(columns);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<v1::Checkpoint>> SqlTarget::Begin() {
  DQ_TRY(Connect());
  DQ_TRY(LockSession());
  const absl::Status begun = db_->Begin(sql::Access::kWrite);
  auto checkpoint =
      begun.ok() ? LockCheckpoint(*db_, options_.subscriber) : begun;
  if (!checkpoint.ok()) {
    db_.reset();
  }
  return checkpoint;
}

absl::StatusOr<std::vector<TableDemand>> SqlTarget::DemandsOf(
    const v1::Request& request) {
  std::vector<TableDemand> demands;
  for (const v1::SourceView& view : request.sources()) {
    DQ_ASSIGN(const TargetKind kind, KindOf(view.source()));
    const bool replaces = view.change().replaces_rows();
    TableDemand demand{
        .view = view,
        .init = RequestId{request.start().init()},
        .begins = !request.has_start() || replaces,
        .deletes_rows = request.mode() == v1::REQUEST_MODE_INIT ||
                        (replaces && kind != TargetKind::kPsa)};
    if (view.has_change() && !demand.begins) {
      // A DataSource can be added without data.
      DQ_ASSIGN(const bool is_loaded, HasLoaded(*db_, options_.subscriber,
                                                view.source(), demand.init));
      demand.begins = !is_loaded;
    }
    demands.push_back(std::move(demand));
  }
  return demands;
}

absl::Status SqlTarget::AlterTables(const v1::Request& request) {
  prepared_.clear();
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

absl::Status SqlTarget::Start(const v1::Request& request) {
  origin_.request = RequestId{request.id()};
  const bool has_new_init = !request.has_start() || request.changes();
  if (has_new_init) {
    DQ_TRY(AlterTables(request));
  }
  DQ_TRY(StoreCheckpoint(*db_, options_.subscriber, request));
  const RequestId init{request.end().init()};
  for (auto& [source, table] : tables_) {
    if (has_new_init) {
      DQ_TRY(Recheck(table.layout).status());
      DQ_TRY(StoreTableEntry(
          *db_, table.layout.name,
          EntryFor(options_.subscriber, source, table.layout, init)));
    }
    DQ_TRY(CompleteAlteration(*db_, table.demand, table.layout, init,
                              table.columns));
  }
  return absl::OkStatus();
}

absl::StatusOr<sql::TableInfo> SqlTarget::Recheck(const Layout& layout) {
  absl::StatusOr<sql::TableInfo> info = RecheckTable(*db_, layout);
  if (!info.ok()) {
    prepared_.clear();
  }
  return info;
}

absl::Status SqlTarget::WriteTo(const std::string& source) {
  if (writer_ && writing_ == source) {
    return absl::OkStatus();
  }
  DQ_TRY(FinishWriting());
  const Layout& layout = tables_.at(source).layout;
  DQ_ASSIGN(const sql::TableInfo info, Recheck(layout));
  const bool has_upsert = db_->dialect().traits().has_upsert;
  // Where the upsert hides conflicts, the plain INSERT of a cube does not.
  if (!has_upsert || (info.hides_conflicts && HasKey(layout.kind))) {
    writer_ = RowWriter(*db_, layout, info.hides_conflicts);
  } else if (db_->can_copy()) {
    writer_ = CopyWriter(*db_, layout);
  } else {
    writer_ = ValuesWriter(*db_, layout);
  }
  writing_ = source;
  origin_.preceding = 0;
  return absl::OkStatus();
}

absl::Status SqlTarget::FinishWriting() {
  const std::unique_ptr<Writer> writer = std::move(writer_);
  return writer
             ? ExplainIfTooLarge(tables_.at(writing_).layout, writer->Finish())
             : absl::OkStatus();
}

absl::Status SqlTarget::Merge(const v1::SourceView& view,
                              const NetChanges& changes) {
  DQ_TRY(WriteTo(view.source()));
  const Layout& layout = tables_.at(view.source()).layout;
  DQ_TRY(CheckRecords(*db_, layout, changes.deleted, /*only_keys=*/true));
  DQ_TRY(CheckRowsFitStatements(*db_, layout, changes.written));
  DQ_TRY(CheckRecords(*db_, layout, changes.written));
  if (!changes.deleted.empty()) {
    DQ_TRY(writer_->Delete(changes.deleted));
  }
  return ExplainIfTooLarge(layout, writer_->Upsert(changes.written));
}

absl::Status SqlTarget::Append(const v1::SourceView& view,
                               const RecordBatch& records) {
  DQ_TRY(WriteTo(view.source()));
  const Layout& layout = tables_.at(view.source()).layout;
  DQ_TRY(CheckRowsFitStatements(*db_, layout, records));
  DQ_TRY(CheckRecords(*db_, layout, records));
  DQ_TRY(ExplainIfTooLarge(layout, writer_->Append(records, origin_)));
  origin_.preceding += records.size();
  return absl::OkStatus();
}

absl::Status SqlTarget::Commit() {
  DQ_TRY(FinishWriting());
  DQ_TRY(db_->Commit());
  for (auto& [source, table] : tables_) {
    // The request is committed, and the next Prepare tries this again.
    if (!DropRemovedColumns(*db_, table.layout.name, table.columns,
                            options_.notify)
             .ok()) {
      prepared_.clear();
    }
  }
  UnlockSession();
  return absl::OkStatus();
}

void SqlTarget::Rollback() {
  writer_.reset();
  prepared_.clear();
  db_->Rollback();
  UnlockSession();
}

bool SqlTarget::IsTransient(const absl::Status& status) const {
  // A database that has never answered is more likely misnamed than down.
  return sql::IsBusy(status) ||
         (has_connected_ && sql::IsConnectionLost(status));
}

absl::Status SqlTarget::Scan(
    const std::string& source,
    const std::function<absl::Status(const CanonicalRow&)>& visit) {
  DQ_TRY(FinishWriting());
  const Layout& layout = tables_.at(source).layout;
  std::vector<std::string> selected;
  selected.reserve(layout.columns.size());
  for (const TableColumn& column : layout.columns) {
    selected.push_back(db_->dialect().SelectExactly(*db_, column));
  }
  DQ_ASSIGN(
      const auto rows,
      db_->Query(fmt::format("SELECT {} FROM {}", fmt::join(selected, ", "),
                             QuoteTable(*db_, layout.name)),
                 {}));
  CanonicalRow row(layout.schema->size());
  while (true) {
    DQ_ASSIGN(const bool found, rows->Next());
    if (!found) {
      return absl::OkStatus();
    }
    ReadRow(layout, *rows, row);
    DQ_TRY(visit(row));
  }
}

}  // namespace deltaq::load
