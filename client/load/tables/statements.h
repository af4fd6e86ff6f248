#pragma once

// The SQL that the writers share.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "client/load/tables/layout.h"

namespace deltaq::load {

// Returns "INSERT INTO t (a, b)", with `modifier` after the first word.
std::string InsertInto(const sql::Connection& db, const Layout& layout,
                       std::string_view modifier = "");

// Returns "VALUES (?, ?), (?, ?)".
std::string ValuesClause(const sql::Connection& db, size_t width, size_t rows);

// Returns "WHERE a = ? AND b = ?", numbered after `preceding` other parameters.
std::string WhereKey(const sql::Connection& db,
                     const std::vector<TableColumn>& keys,
                     size_t preceding = 0);

// Deletes the row of each key, with one statement a key.
absl::Status DeleteEach(sql::Connection& db, const Layout& layout,
                        const RecordBatch& keys);

}  // namespace deltaq::load
