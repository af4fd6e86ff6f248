#pragma once

// The SQL that the writers share.

#include <cstddef>
#include <string>
#include <vector>

#include "client/load/tables/layout.h"

namespace deltaq::load {

// "INSERT INTO t (a, b)", to be followed by its rows.
std::string InsertInto(const sql::Connection& db, const Layout& layout);

// "VALUES (?, ?), (?, ?)".
std::string ValuesClause(const sql::Connection& db, size_t width, size_t rows);

// "WHERE a = ? AND b = ?", after `preceding` other parameters.
std::string WhereKey(const sql::Connection& db,
                     const std::vector<TableColumn>& keys,
                     size_t preceding = 0);

absl::Status DeleteEach(sql::Connection& db, const Layout& layout,
                        const RecordBatch& keys);

}  // namespace deltaq::load
