#pragma once

// What a PostgreSQL source's catalog says of the tables that a file selects.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/source.h"

namespace deltaq::pipeline {

// A relation that holds rows: a plain table, or a partition that has none
// itself.
struct StoredRelation {
  bool operator==(const StoredRelation&) const = default;

  uint32_t oid = 0;
  // With its schema, and ready for a statement.
  std::string name;
  // Changes when the relation is truncated or rewritten.
  std::string file;
  bool is_published = false;
};

struct CatalogTable {
  SourceTable source;
  std::vector<StoredRelation> relations;
  // What our role lacks in order to publish and copy it.
  std::vector<Obstacle> missing_rights;
};

struct Catalog {
  // The tables whose changes the log can carry.
  std::map<TableName, CatalogTable> tables;
  // The others.
  std::map<TableName, Obstacle> left_out;
  // The names of all relations that the publication has, by their OIDs.
  std::map<uint32_t, std::string> published;
};

// REQUIRES: `database` comes from OpenSourceSession, and is in a consistent
// read.
absl::StatusOr<Catalog> ReadCatalog(sql::Connection& database,
                                    const Pipeline& pipeline,
                                    const std::string& publication);

// Returns what the catalog offers to a pipeline that knows these tables. Rights
// that are missing for a table are an obstacle, except that a table which
// appears after the first run is only left out.
SourceReport ReportCatalog(const Catalog& catalog, const Pipeline& pipeline,
                           const Tables& known);

// Keeps the present catalog, and reads it again only when a quick query shows
// that something in the database's definitions has changed.
class CatalogWatch {
 public:
  // The first two must outlive this. `database` is outside any transaction
  // during each call.
  CatalogWatch(sql::Connection& database, const Pipeline& pipeline,
               std::string publication);

  // Returns whether the catalog had to be read again.
  absl::StatusOr<bool> Refresh();
  // As of the last Refresh.
  const Catalog& catalog() const { return catalog_; }

 private:
  sql::Connection& database_;
  const Pipeline& pipeline_;
  const std::string publication_;
  sql::Connection::Row digest_;
  Catalog catalog_;
};

}  // namespace deltaq::pipeline
