#include "client/pipeline/polled/catalog.h"

#include "client/sql/dialect.h"

namespace deltaq::pipeline::polled {

std::unique_ptr<Catalog> Catalog::Of(sql::Connection& database,
                                     const Pipeline& pipeline) {
  switch (database.dialect().product()) {
    case sql::Product::kSqlite:
      return SqliteCatalog(database, pipeline);
    case sql::Product::kPostgres:
      return PostgresCatalog(database, pipeline);
    case sql::Product::kMariadb:
      return MariadbCatalog(database, pipeline);
    case sql::Product::kUnknown:
      break;
  }
  return DriverCatalog(database, pipeline);
}

std::vector<std::string> QuotedKey(const sql::Connection& database,
                                   const SourceTable& table) {
  std::vector<std::string> key;
  for (const SourceColumn& column : table.columns) {
    if (column.key) {
      key.push_back(database.Quote(column.name));
    }
  }
  return key;
}

}  // namespace deltaq::pipeline::polled
