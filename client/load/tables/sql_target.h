#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/load/tables/alteration.h"
#include "client/load/tables/bookkeeping.h"
#include "client/load/tables/layout.h"
#include "client/load/tables/writer.h"
#include "deltaq/target.h"

namespace deltaq::load {

// Where one DataSource is loaded to.
struct Destination {
  std::string table;
  TargetKind kind = TargetKind::kDso;
  // If empty, the table lies in the schema of the loader's own tables. Only
  // PostgreSQL takes another, and the loader creates it if it is missing.
  std::string schema;
};

struct SqlTargetOptions {
  std::string url;
  // The existing schema of the loader's own tables, and of each table whose
  // destination names none. If it is empty, that is the connection's current
  // one.
  std::string schema;
  Subscriber subscriber;
  // The keys are the names of DataSources.
  std::map<std::string, Destination> destinations;
  // These serve any other DataSource, such as one that is added while the
  // loader runs. By default its table is named after it.
  std::optional<TargetKind> other_kind;
  std::optional<std::string> other_table;
  Notify notify = [](std::string_view /*sentence*/) {};
};

// A row's fields as FormatValue writes them, with nullopt for null.
using CanonicalRow = std::vector<std::optional<std::string>>;

// A subscription's tables in one database. It connects when first used, and
// again after it has lost its connection.
class SqlTarget final : public Target {
 public:
  explicit SqlTarget(SqlTargetOptions options);
  ~SqlTarget() override;

  absl::StatusOr<TargetKind> KindOf(const std::string& source) const override;
  absl::Status Prepare(const SourceViews& views,
                       std::optional<RequestId> init) override;
  absl::StatusOr<std::optional<v1::Checkpoint>> Begin() override;
  absl::Status Start(const v1::Request& request) override;
  absl::Status Merge(const v1::SourceView& view,
                     const NetChanges& changes) override;
  absl::Status Append(const v1::SourceView& view,
                      const RecordBatch& records) override;
  absl::Status Commit() override;
  void Rollback() override;
  bool IsTransient(const absl::Status& status) const override;
  bool FollowsChanges() const override { return true; }

  // Passes each row of a DataSource's table to `visit`. A cell that is not a
  // value of its field comes as the database has it. REQUIRES: Prepare and
  // Begin have succeeded.
  absl::Status Scan(
      const std::string& source,
      const std::function<absl::Status(const CanonicalRow&)>& visit);

 private:
  struct PreparedTable {
    TableDemand demand;
    Layout layout;
    std::vector<ColumnEntry> columns;
  };

  absl::StatusOr<Destination> DestinationOf(const std::string& source) const;
  // Fills `tables_`, and so refuses a table that the database cannot have
  // before any is changed.
  absl::Status LayOutTables(const std::vector<TableDemand>& demands);
  absl::Status Connect();
  // Runs `change` in a transaction if the database has transactional DDL.
  absl::Status ChangeSchema(const std::function<absl::Status()>& change);
  // These take and release the lock that shuts other loaders out between
  // transactions too, where the database has one.
  absl::Status LockSession();
  void UnlockSession();
  absl::Status PrepareForInit(const SourceViews& views);
  absl::Status PrepareForDelta(const SourceViews& views, RequestId init);
  absl::Status PrepareTables(const std::vector<TableDemand>& demands);
  absl::StatusOr<std::vector<TableDemand>> DemandsOf(
      const v1::Request& request);
  // Alters the tables for an init or a change request, under its lock.
  absl::Status AlterTables(const v1::Request& request);
  // Calls RecheckTable. After an error, the next Prepare looks at every table
  // again.
  absl::StatusOr<sql::TableInfo> Recheck(const Layout& layout);
  // Makes `writer_` the writer of this DataSource's table.
  absl::Status WriteTo(const std::string& source);
  absl::Status FinishWriting();

  const SqlTargetOptions options_;

  std::unique_ptr<sql::Connection> db_;
  bool has_connected_ = false;
  // The schema of the loader's own tables, if it is known.
  std::string own_schema_;
  // The views and the init that `tables_` were last prepared for.
  std::string prepared_;
  std::map<std::string, PreparedTable> tables_;

  std::unique_ptr<Writer> writer_;
  // The DataSource that `writer_` is for.
  std::string writing_;
  Origin origin_;
};

}  // namespace deltaq::load
