#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/extract/job.h"
#include "client/sql/connection.h"
#include "deltaq/schema.h"

namespace deltaq::extract {

// Connects to the job's database. Unless the job allows row-level security, a
// query from which a policy would hide rows fails.
absl::StatusOr<std::unique_ptr<sql::Connection>> OpenDatabase(const Job& job);

// A table, a view or a query of a source database, with its columns.
struct Relation {
  // Looks up a table or a view. "schema.table" names a schema, except in
  // SQLite.
  static absl::StatusOr<Relation> OfTable(sql::Connection& database,
                                          std::string_view table);
  // Looks up `table`, or `query` if `table` is empty.
  static absl::StatusOr<Relation> Of(sql::Connection& database,
                                     std::string_view table,
                                     std::string_view query);

  // Returns the column called `title`, or null. If `title` is a field of
  // `schema`, the field's aliases are tried too.
  const sql::ResultColumn* Find(std::string_view title,
                                const Schema& schema) const;
  // Like Find, but a missing column is an error that lists the columns.
  absl::StatusOr<sql::ResultColumn> Get(std::string_view title,
                                        const Schema& schema) const;

  // What messages call the relation.
  std::string name;
  // What a FROM clause calls it. An alias must follow.
  std::string expression;
  bool is_query = false;
  std::vector<sql::ResultColumn> columns;
};

// Whether the column holds instants, which the database returns in UTC.
bool HasTimeZone(const sql::ResultColumn& column);

}  // namespace deltaq::extract
