#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "client/load/tables/bookkeeping.h"
#include "client/load/tables/layout.h"
#include "client/load/tables/scan.h"

namespace deltaq::load {

// Reads a subscription's tables as of one checkpoint, while loaders go on. It
// writes nothing.
class ConsistentRead {
 public:
  // `db` does the reading. `present` is a second session in the same schema,
  // which sees the catalog as it is now.
  ConsistentRead(std::unique_ptr<sql::Connection> db,
                 std::unique_ptr<sql::Connection> present,
                 Subscriber subscriber);
  ConsistentRead(const ConsistentRead&) = delete;
  ConsistentRead& operator=(const ConsistentRead&) = delete;
  ~ConsistentRead();

  // Adds a table that may be scanned. REQUIRES: Begin has not been called.
  absl::Status AddTable(const v1::SourceView& view, Layout layout);

  // See SqlTarget::BeginRead and SqlTarget::Scan.
  absl::StatusOr<std::optional<v1::Checkpoint>> Begin();
  absl::Status Scan(const std::string& source, const RowVisitor& visit);

 private:
  struct Table {
    v1::SourceView view;
    Layout layout;
    // What DescribeStorage said before the read began.
    std::string storage;
  };

  absl::Status CheckUnaltered(const Table& table);
  // Checks that the table holds the view's fields as of the checkpoint, and
  // fits the layout to the types that its columns have.
  absl::Status CheckContent(Table& table);
  absl::Status ScanLocked(Table& table, const RowVisitor& visit);

  const std::unique_ptr<sql::Connection> db_;
  const std::unique_ptr<sql::Connection> present_;
  const Subscriber subscriber_;
  // The keys are the names of DataSources.
  std::map<std::string, Table> tables_;
  std::optional<v1::Checkpoint> checkpoint_;
};

}  // namespace deltaq::load
