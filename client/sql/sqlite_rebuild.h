#pragma once

// SQLite changes a column's type or a table's key only by copying the table.
// These calls do that, and keep the table's other columns, its constraints, and
// its indexes, triggers and views. They require an open transaction.

#include <string>
#include <string_view>
#include <vector>

#include "client/sql/connection.h"

namespace deltaq::sql {

// Declares the column as `type`, and fills it by the expression `value`.
absl::Status RebuildWithType(Connection& db, const std::string& table,
                             const std::string& column, std::string_view type,
                             std::string_view value);

// Makes `key` the primary key, or leaves the table without one if it is empty.
// The columns of the old key come to allow nulls.
absl::Status RebuildWithKey(Connection& db, const std::string& table,
                            const std::vector<std::string>& key);

}  // namespace deltaq::sql
