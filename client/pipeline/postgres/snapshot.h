#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/pipeline/postgres/catalog.h"
#include "client/pipeline/postgres/log_position.h"
#include "client/pipeline/source.h"

namespace deltaq::pipeline {

// A read of the source that has exactly the transactions whose commit records
// start before one position of the log. It locks a table only while it reads
// that table, and only against ALTER, DROP and TRUNCATE.
class LogSnapshot final : public SourceRead {
 public:
  // `watch` tells of later changes to the catalog, and must outlive the result.
  static absl::StatusOr<std::unique_ptr<LogSnapshot>> Take(
      Turn& turn, const std::string& publication, CatalogWatch& watch);

  LogSnapshot(std::unique_ptr<sql::Connection> database, Lsn lsn,
              CatalogWatch& watch);

  Lsn lsn() const { return lsn_; }
  // Both show the snapshot's moment.
  const Catalog& catalog() const { return catalog_; }
  sql::Connection& database() { return *database_; }

  absl::Status Read(const Table& table, const RowVisitor& visit) override;

  // Calls `work`, and then releases the locks that it has taken.
  absl::Status Unlocking(const std::function<absl::Status()>& work);

 private:
  absl::Status ReadRelation(const Table& table, const StoredRelation& relation,
                            const RowVisitor& visit);
  // A table that was truncated or rewritten looks empty to an older snapshot,
  // and a query finds tables and columns by their present names.
  absl::Status CheckUnchanged(const TableName& name);

  const std::unique_ptr<sql::Connection> database_;
  const Lsn lsn_;
  CatalogWatch& watch_;
  Catalog catalog_;
  int money_places_ = 0;
};

}  // namespace deltaq::pipeline
