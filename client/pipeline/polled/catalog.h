#pragma once

// What polling needs to know of each kind of database.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/source.h"

namespace deltaq::pipeline::polled {

struct CatalogTable {
  // Without its shape and its method.
  SourceTable source;
  // How a statement that creates triggers names the table.
  std::string trigger_target;
  // Changes when the table is altered in a way that its columns may not show.
  std::string version;
  // Why the table cannot have change pointers, if the database has them.
  std::optional<Obstacle> without_triggers;
};

// The tables that the file selects.
struct Listing {
  std::vector<CatalogTable> tables;
  std::map<TableName, Obstacle> left_out;
  std::vector<Obstacle> obstacles;
};

// Each stays the same as long as nothing has changed. It is empty if the
// database cannot tell.
struct Stamps {
  // Only stamps from one connection can be compared.
  std::string data;
  std::string catalog;
};

class Catalog {
 public:
  // Both arguments must outlive the result.
  static std::unique_ptr<Catalog> Of(sql::Connection& database,
                                     const Pipeline& pipeline);

  virtual ~Catalog() = default;

  virtual absl::StatusOr<Listing> List(const Tables& known) = 0;

  // Inside a consistent read, the stamps are those of its moment.
  virtual absl::StatusOr<Stamps> ReadStamps() { return Stamps(); }

  // Whether the application cannot commit while a read is open. Only SQLite
  // says yes. REQUIRES: the open read has called ReadStamps.
  virtual absl::StatusOr<bool> ReadBlocksWriters() { return false; }
};

// Each is in a file of its own.
std::unique_ptr<Catalog> SqliteCatalog(sql::Connection& database,
                                       const Pipeline& pipeline);
std::unique_ptr<Catalog> PostgresCatalog(sql::Connection& database,
                                         const Pipeline& pipeline);
std::unique_ptr<Catalog> MariadbCatalog(sql::Connection& database,
                                        const Pipeline& pipeline);
std::unique_ptr<Catalog> DriverCatalog(sql::Connection& database,
                                       const Pipeline& pipeline);

// Returns the quoted names of the table's key columns.
std::vector<std::string> QuotedKey(const sql::Connection& database,
                                   const SourceTable& table);

// Returns SQL for the kind of value in a SQLite cell: 'null', 'number', 'text'
// or 'blob'. As keys, 7 and '7' differ in SQLite, but not in a text field.
std::string SqliteKindOf(const std::string& cell);

}  // namespace deltaq::pipeline::polled
