// The catalog of any database that deltaq knows only through its ODBC driver.

#include <algorithm>

#include "base/try.h"
#include "client/pipeline/polled/catalog.h"
#include "fmt/format.h"

namespace deltaq::pipeline::polled {
namespace {

class DriverTables final : public Catalog {
 public:
  DriverTables(sql::Connection& database, const Pipeline& pipeline)
      : database_(database), pipeline_(pipeline) {}

  absl::StatusOr<Listing> List(const Tables& /*known*/) override {
    DQ_ASSIGN(const auto tables, database_.ListDriverTables());
    Listing listing;
    for (const sql::DriverTable& found : tables) {
      const TableName name{found.schema, found.name};
      if (!pipeline_.Includes(name)) {
        continue;
      }
      absl::StatusOr<SourceTable> table = Describe(found);
      if (table.ok()) {
        listing.tables.push_back({.source = *std::move(table)});
      } else if (sql::IsTemporary(table.status())) {
        return table.status();
      } else {
        listing.left_out[name] = {
            fmt::format("it cannot be read: {}", MessageOf(table.status()))};
      }
    }
    return listing;
  }

 private:
  absl::StatusOr<SourceTable> Describe(const sql::DriverTable& found) {
    SourceTable table{.name = {found.schema, found.name},
                      .expression = database_.Quote(found.name)};
    if (!found.schema.empty()) {
      table.expression = database_.Quote(found.schema) + "." + table.expression;
    }
    DQ_ASSIGN(const auto key, database_.FindDriverKey(found));
    DQ_ASSIGN(
        const auto rows,
        database_.Query(
            fmt::format("SELECT * FROM {} WHERE 1 = 0", table.expression), {}));
    for (const sql::ResultColumn& column : rows->columns()) {
      table.columns.push_back(
          {.name = column.name,
           .type = column.declared_type,
           .key = std::ranges::count(key, column.name) > 0});
    }
    if (!database_.has_consistent_reads()) {
      table.remarks.emplace_back(
          "the ODBC driver offers no serializable transactions, so the rows of "
          "one run may be from different moments");
    }
    return table;
  }

  sql::Connection& database_;
  const Pipeline& pipeline_;
};

}  // namespace

std::unique_ptr<Catalog> DriverCatalog(sql::Connection& database,
                                       const Pipeline& pipeline) {
  return std::make_unique<DriverTables>(database, pipeline);
}

}  // namespace deltaq::pipeline::polled
