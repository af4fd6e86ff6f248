#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/load/tables/layout.h"
#include "client/sql/connection.h"

namespace deltaq::load {

// A row's fields as FormatValue writes them, with nullopt for null.
using CanonicalRow = std::vector<std::optional<std::string>>;
using RowVisitor = std::function<absl::Status(const CanonicalRow&)>;

// Returns some of a row's cells as one text: "-" for null, else "4:text".
std::string PackCells(const CanonicalRow& row,
                      const std::vector<size_t>& fields);

// Passes each row of the table to `visit`. A cell that is not a value of its
// field comes as the database has it.
absl::Status ScanTable(sql::Connection& db, const Layout& layout,
                       const RowVisitor& visit);

}  // namespace deltaq::load
