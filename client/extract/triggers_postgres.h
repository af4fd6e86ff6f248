#pragma once

// The parts of PostgresTriggers() that have files of their own.

#include <string>
#include <vector>

#include "client/extract/triggers.h"

namespace deltaq::extract {

// Implements TriggerDialect::HashCatalog.
absl::StatusOr<CatalogHashes> HashPostgresCatalog(
    sql::Connection& database, const WatchedTable& watch, const Relation& rows,
    const std::vector<std::string>& columns);

// Returns the statements with which the first release installed its triggers on
// `table`. They are never run. Their hash identifies such an installation.
std::vector<std::string> LegacyPostgresStatements(const WatchedTable& watch,
                                                  const std::string& table,
                                                  const std::string& notes);

}  // namespace deltaq::extract
