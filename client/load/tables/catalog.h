#pragma once

// Looks at tables, and creates and alters them.

#include <string>
#include <string_view>
#include <vector>

#include "client/load/tables/layout.h"
#include "client/sql/connection.h"

namespace deltaq::load {

// Empty if there is no table or view of that name.
absl::StatusOr<std::vector<sql::ResultColumn>> ColumnsOf(
    sql::Connection& db, const std::string& table);

// The table bears a mark, which a dump keeps and a DROP TABLE takes along.
absl::Status CreateTable(sql::Connection& db, const Layout& layout);

// Whether CreateTable made it. Always true in a database that we cannot ask.
absl::StatusOr<bool> BearsMark(sql::Connection& db, const std::string& table);

// Adds and widens columns until the table, which has `actual`, holds every
// value of the layout exactly, or refuses. Where a column is already wider and
// that changes how values are stored, `layout` follows it. Each step is
// complete by itself, since not every database can roll it back.
absl::Status FitTable(sql::Connection& db,
                      const std::vector<sql::ResultColumn>& actual,
                      Layout& layout);

// Puts the connection's placeholders for each "?". For statements that hold no
// name of a user's.
std::string WithPlaceholders(const sql::Connection& db,
                             std::string_view statement);

}  // namespace deltaq::load
