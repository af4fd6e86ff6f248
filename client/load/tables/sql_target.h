#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "client/load/tables/alteration.h"
#include "client/load/tables/bookkeeping.h"
#include "client/load/tables/consistent_read.h"
#include "client/load/tables/layout.h"
#include "client/load/tables/scan.h"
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
  // Stands for the rules by which its rows are made, if there are any. A delta
  // completes only rows of the same variant.
  std::string variant;
  // The DataSource whose rows it holds, if its view goes by another name.
  std::string source;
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
  // An init creates its tables in its own transaction, if the database can.
  // They then appear together with their rows, and PostgreSQL builds their
  // primary keys last, which is faster. Otherwise they appear first, empty.
  bool creates_tables_with_rows = false;
};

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

  // Begins a consistent read of the views' tables, in sessions of its own, and
  // returns the checkpoint that it sees, or nullopt if nothing is loaded. It
  // writes nothing, and loaders go on meanwhile. It lasts until EndRead or the
  // next BeginRead. The views should be those that the checkpoint's init has.
  absl::StatusOr<std::optional<v1::Checkpoint>> BeginRead(
      const SourceViews& views);
  void EndRead() { read_.reset(); }

  // Passes each row of a DataSource's table to `visit`. A cell that is not a
  // value of its field comes as the database has it. REQUIRES: BeginRead has
  // succeeded, or else Prepare and Begin have.
  //
  // After BeginRead, the error is one of sql::IsBusy if the table has been
  // altered or rewritten since, or has yet to be altered for its view. Discard
  // the rows then. It has SourcesToReload if the table is missing or lacks the
  // checkpoint's init. After either, other tables can still be scanned.
  absl::Status Scan(const std::string& source, const RowVisitor& visit);

  // The rest serves a target that is built on this one.

  absl::StatusOr<Destination> DestinationOf(const std::string& source) const;
  absl::Status SetVariant(const std::string& source,
                          const std::string& variant);
  // REQUIRES: a session has been opened.
  sql::TableName TableOf(const Destination& destination) const;
  // REQUIRES: the DataSource's table is prepared.
  const Layout& PreparedLayout(const std::string& source) const {
    return tables_.at(source).layout;
  }
  // Returns the session, with all rows written so far, for the caller's own
  // statements until its next call.
  absl::StatusOr<sql::Connection*> Session();
  // Forgets the rows that are not written yet, before a rollback to a
  // savepoint.
  void DiscardUnwritten() { writer_.reset(); }
  absl::StatusOr<std::unique_ptr<sql::Connection>> OpenSession(
      const sql::OpenOptions& options);

 private:
  struct PreparedTable {
    TableDemand demand;
    // The serialized view of `demand`.
    std::string view_bytes;
    Layout layout;
    std::vector<ColumnEntry> columns;
    // The table's stamp when it last passed RecheckTable, and what that found.
    std::optional<std::string> checked;
    bool hides_conflicts = false;
  };

  absl::StatusOr<Layout> LayOut(const v1::SourceView& view,
                                const sql::Dialect& dialect,
                                sql::NativeTypes& native_types) const;
  // Puts the tables into `tables_`, and so refuses one that the database cannot
  // have before any is changed.
  absl::Status LayOutTables(const std::vector<TableDemand>& demands);
  absl::Status Connect();
  // Runs `change` in a transaction if the database has transactional DDL.
  absl::Status ChangeSchema(const std::function<absl::Status()>& change);
  // These take and release the lock that shuts other loaders out between
  // transactions too, where the database has one.
  absl::Status LockSession();
  void UnlockSession();
  // Forgets the tables that are not prepared for `views` and `init`, and
  // returns the views that then have none.
  std::vector<const v1::SourceView*> KeepPrepared(
      const SourceViews& views, std::optional<RequestId> init);
  absl::Status PrepareForInit(const SourceViews& views);
  absl::Status PrepareForDelta(std::span<const v1::SourceView* const> views,
                               RequestId init);
  absl::Status PrepareTables(const std::vector<TableDemand>& demands);
  absl::StatusOr<std::vector<TableDemand>> DemandsOf(
      const v1::Request& request);
  // Alters the tables for an init or a change request, under its lock.
  absl::Status AlterTables(const v1::Request& request);
  // Gives the request's new init to the tables that it does not change.
  absl::Status AdvanceUnchangedTables(const v1::Request& request);
  // Locks the table, and calls RecheckTable unless its stamp shows no change.
  absl::Status Recheck(PreparedTable& table);
  // Makes `writer_` the writer of this DataSource's table.
  absl::Status WriteTo(const std::string& source);
  absl::Status FinishWriting();
  // Fails if the table that `writer_` is for cannot hold one of the records.
  absl::Status Check(const Layout& layout, const RecordBatch& records,
                     bool only_keys);

  SqlTargetOptions options_;

  std::unique_ptr<sql::Connection> db_;
  bool has_connected_ = false;
  // Only our own limit would end the wait for another loader's request.
  bool waits_for_rivals_ = false;
  // The schema of the loader's own tables, if it is known.
  std::string own_schema_;
  // See StoreCheckpoint.
  std::optional<std::string> checked_checkpoints_;

  // The keys are the names of DataSources.
  std::map<std::string, PreparedTable> tables_;
  // The init whose deltas `tables_` are prepared for. Without one, the next
  // request looks at every table again.
  std::optional<RequestId> prepared_init_;
  // The DataSources whose tables were prepared after the last commit. Only
  // these cost a request any work unless it has records for them.
  std::set<std::string> newly_prepared_;
  // The init that the open transaction's request ends with.
  RequestId next_init_{};

  std::unique_ptr<Writer> writer_;
  // The DataSource that `writer_` is for.
  std::string writing_;
  RequestId request_{};
  // How many records of each DataSource that request has appended.
  std::map<std::string, uint64_t> appended_;

  std::unique_ptr<ConsistentRead> read_;
};

}  // namespace deltaq::load
