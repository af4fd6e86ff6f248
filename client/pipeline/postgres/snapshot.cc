#include "client/pipeline/postgres/snapshot.h"

#include "base/try.h"
#include "client/pipeline/postgres/replication.h"
#include "client/pipeline/postgres/row_parser.h"
#include "client/sql/drivers.h"
#include "fmt/format.h"

namespace deltaq::pipeline {

absl::StatusOr<std::unique_ptr<LogSnapshot>> LogSnapshot::Take(
    Turn& turn, const std::string& publication, CatalogWatch& watch) {
  const Pipeline& pipeline = turn.context().pipeline;
  DQ_ASSIGN(auto database, OpenSourceSession(pipeline.source_url));
  // Its temporary slot goes when this connection closes.
  DQ_ASSIGN(ReplicationConnection exporter,
            ReplicationConnection::Open(pipeline.source_url));
  DQ_ASSIGN(const auto exported, exporter.ExportSnapshot(turn));
  DQ_TRY(database->Begin(sql::Access::kConsistentRead));
  DQ_TRY(database->Run("SET TRANSACTION SNAPSHOT " +
                       sql::Enclose(exported.name, '\'')));
  auto snapshot =
      std::make_unique<LogSnapshot>(std::move(database), exported.lsn, watch);
  DQ_ASSIGN(snapshot->catalog_,
            ReadCatalog(snapshot->database(), pipeline, publication));
  DQ_ASSIGN(snapshot->money_places_,
            RowParser::FetchMoneyPlaces(snapshot->database()));
  return snapshot;
}

LogSnapshot::LogSnapshot(std::unique_ptr<sql::Connection> database, Lsn lsn,
                         CatalogWatch& watch)
    : database_(std::move(database)), lsn_(lsn), watch_(watch) {}

absl::Status LogSnapshot::Unlocking(const std::function<absl::Status()>& work) {
  DQ_TRY(database_->Run("SAVEPOINT before_locks"));
  absl::Status status = work();
  status.Update(database_->Run("ROLLBACK TO before_locks"));
  status.Update(database_->Run("RELEASE before_locks"));
  return status;
}

absl::Status LogSnapshot::Read(const Table& table, const RowVisitor& visit) {
  absl::Status read = Unlocking([&]() -> absl::Status {
    for (const StoredRelation& relation :
         catalog_.tables.at(table.name()).relations) {
      DQ_TRY(ReadRelation(table, relation, visit));
    }
    return CheckUnchanged(table.name());
  });
  // A change of the table explains any other error.
  if (!read.ok() && !absl::IsCancelled(read)) {
    DQ_TRY(CheckUnchanged(table.name()));
  }
  return read;
}

absl::Status LogSnapshot::ReadRelation(const Table& table,
                                       const StoredRelation& relation,
                                       const RowVisitor& visit) {
  std::vector<std::string> columns;
  for (const ColumnMemo& column : table.memo.columns()) {
    columns.push_back(database_->Quote(column.name()));
  }
  const std::string failure = "cannot read " + relation.name;
  auto query =
      database_->Query(fmt::format("SELECT {} FROM ONLY {}",
                                   fmt::join(columns, ", "), relation.name),
                       {});
  DQ_TRY(sql::Explained(query.status(), failure));
  const std::unique_ptr<sql::Rows> rows = *std::move(query);
  RowParser parser(table, money_places_);
  std::vector<std::optional<std::string_view>> texts(columns.size());
  while (true) {
    const absl::StatusOr<bool> has_row = rows->Next();
    DQ_TRY(sql::Explained(has_row.status(), failure));
    if (!*has_row) {
      return absl::OkStatus();
    }
    for (size_t i = 0; i < texts.size(); ++i) {
      texts[i] = rows->cell(i);
    }
    DQ_ASSIGN(const std::span<const Value> values, parser.Parse(texts));
    DQ_TRY(visit(values));
  }
}

absl::Status LogSnapshot::CheckUnchanged(const TableName& name) {
  DQ_TRY(watch_.Refresh().status());
  const CatalogTable& then = catalog_.tables.at(name);
  const auto now = watch_.catalog().tables.find(name);
  if (now != watch_.catalog().tables.end() &&
      now->second.source.shape == then.source.shape &&
      now->second.relations == then.relations) {
    return absl::OkStatus();
  }
  return sql::DatabaseError(
      sql::Trouble::kBusy,
      fmt::format("{} was altered, truncated or dropped before it was read",
                  name.ToString()));
}

}  // namespace deltaq::pipeline
