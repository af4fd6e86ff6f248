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

absl::Status CheckDistinct(
    const std::map<std::string, Destination>& destinations) {
  std::map<std::string, std::string> source_by_table;
  for (const auto& [source, destination] : destinations) {
    const auto [first, is_first] = source_by_table.emplace(
        absl::AsciiStrToLower(destination.table), source);
    if (!is_first) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("{} and {} cannot share table {}: give each "
                               "its own with --table SOURCE=TABLE",
                               first->second, source, destination.table));
    }
  }
  return absl::OkStatus();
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

SqlTarget::SqlTarget(std::string url, Subscriber subscriber,
                     std::map<std::string, Destination> destinations)
    : url_(std::move(url)),
      subscriber_(std::move(subscriber)),
      destinations_(std::move(destinations)) {}

SqlTarget::~SqlTarget() = default;

absl::StatusOr<TargetKind> SqlTarget::KindOf(const std::string& source) const {
  const auto found = destinations_.find(source);
  if (found == destinations_.end()) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("no table is named for {}", source));
  }
  return found->second.kind;
}

absl::Status SqlTarget::Connect() {
  if (db_) {
    return absl::OkStatus();
  }
  DQ_TRY(CheckDistinct(destinations_));
  DQ_ASSIGN(db_, sql::Open(url_, {.create = true}));
  has_connected_ = true;
  prepared_.clear();
  return ChangeSchema([&]() -> absl::Status {
    DQ_TRY(CreateBookkeeping(*db_, subscriber_));
    return db_->dialect().traits().needs_probe ? ProbeRollback(*db_)
                                               : absl::OkStatus();
  });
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
  if (wanted != prepared_ || !init) {
    DQ_TRY(ChangeSchema([&] { return PrepareTables(views, init); }));
    prepared_ = wanted;
  }
  return absl::OkStatus();
}

absl::Status SqlTarget::PrepareTables(const SourceViews& views,
                                      std::optional<RequestId> init) {
  layouts_.clear();
  // A table that the database cannot have is refused before any is changed.
  for (const v1::SourceView& view : views) {
    const Destination& destination = destinations_.at(view.source());
    DQ_ASSIGN(SchemaPtr schema, SchemaOf(view));
    DQ_ASSIGN(Layout layout, LayoutOf(db_->dialect(), destination.table,
                                      destination.kind, std::move(schema)));
    DQ_TRY(UseNativeTypes(*db_, layout));
    layouts_.emplace(view.source(), std::move(layout));
  }
  for (auto& [source, layout] : layouts_) {
    DQ_TRY(ExplainIfTooLarge(
        layout, PrepareTable(*db_, subscriber_, source, init, layout)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<v1::Checkpoint>> SqlTarget::Begin() {
  DQ_TRY(Connect());
  const absl::Status begun = db_->Begin(sql::Access::kWrite);
  auto checkpoint = begun.ok() ? LockCheckpoint(*db_, subscriber_) : begun;
  if (!checkpoint.ok()) {
    db_.reset();
  }
  return checkpoint;
}

absl::Status SqlTarget::Start(const v1::Request& request) {
  origin_.request = RequestId{request.id()};
  DQ_TRY(StoreCheckpoint(*db_, subscriber_, request));
  if (request.has_start()) {
    return absl::OkStatus();
  }
  const RequestId init{request.end().init()};
  for (const auto& [source, layout] : layouts_) {
    DQ_TRY(Recheck(layout).status());
    DQ_TRY(StoreTableEntry(*db_, layout.name,
                           EntryFor(subscriber_, source, layout, init)));
    if (request.mode() == v1::REQUEST_MODE_INIT) {
      DQ_TRY(db_->dialect().DeleteAllRows(*db_, layout.name));
    }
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
  const Layout& layout = layouts_.at(source);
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
  return writer ? ExplainIfTooLarge(layouts_.at(writing_), writer->Finish())
                : absl::OkStatus();
}

absl::Status SqlTarget::Merge(const v1::SourceView& view,
                              const NetChanges& changes) {
  DQ_TRY(WriteTo(view.source()));
  const Layout& layout = layouts_.at(view.source());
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
  const Layout& layout = layouts_.at(view.source());
  DQ_TRY(CheckRowsFitStatements(*db_, layout, records));
  DQ_TRY(CheckRecords(*db_, layout, records));
  DQ_TRY(ExplainIfTooLarge(layout, writer_->Append(records, origin_)));
  origin_.preceding += records.size();
  return absl::OkStatus();
}

absl::Status SqlTarget::Commit() {
  DQ_TRY(FinishWriting());
  return db_->Commit();
}

void SqlTarget::Rollback() {
  writer_.reset();
  db_->Rollback();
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
  const Layout& layout = layouts_.at(source);
  std::vector<std::string> selected;
  selected.reserve(layout.columns.size());
  for (const TableColumn& column : layout.columns) {
    selected.push_back(db_->dialect().SelectExactly(*db_, column));
  }
  DQ_ASSIGN(const auto rows, db_->Query(fmt::format("SELECT {} FROM {}",
                                                    fmt::join(selected, ", "),
                                                    db_->Quote(layout.name)),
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
