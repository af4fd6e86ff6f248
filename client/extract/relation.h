#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/extract/job.h"
#include "client/sql/connection.h"
#include "deltaq/schema.h"

namespace deltaq::extract {

absl::StatusOr<std::unique_ptr<sql::Connection>> OpenDatabase(const Job& job);

// A table, a view or a query.
struct Relation {
  // "schema.table" names a schema, except in SQLite. In PostgreSQL, a name that
  // does not exist as it is spelled is tried in lower case.
  static absl::StatusOr<Relation> OfTable(sql::Connection& database,
                                          std::string_view table);
  // Of whichever is not empty.
  static absl::StatusOr<Relation> Of(sql::Connection& database,
                                     std::string_view table,
                                     std::string_view query);

  // The column of that title or, failing that, of the field of that name. Null
  // if there is none.
  const sql::ResultColumn* Find(std::string_view title,
                                const Schema& schema) const;
  // The same, or an error that lists the columns.
  absl::StatusOr<sql::ResultColumn> Get(std::string_view title,
                                        const Schema& schema) const;

  // For messages.
  std::string name;
  // For FROM, to be followed by an alias.
  std::string expression;
  std::vector<sql::ResultColumn> columns;
};

// Whether the database gives this column's timestamps in UTC.
bool HasTimeZone(const sql::ResultColumn& column);

}  // namespace deltaq::extract
