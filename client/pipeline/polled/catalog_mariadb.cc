#include "base/try.h"
#include "client/pipeline/polled/catalog.h"
#include "client/sql/drivers.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::pipeline::polled {
namespace {

// ALTER TABLE sets create_time.
constexpr std::string_view kMariadbTables =
    "SELECT t.table_name, t.table_rows, t.create_time, t.engine, "
    "e.transactions FROM information_schema.tables t LEFT JOIN "
    "information_schema.engines e ON e.engine = t.engine WHERE t.table_schema "
    "= DATABASE() AND t.table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')";

// Without a primary key, 'PRI' marks a unique index that takes no nulls.
constexpr std::string_view kMariadbColumns =
    "SELECT table_name, column_name, column_type, column_key, privileges FROM "
    "information_schema.columns WHERE table_schema = DATABASE() ORDER BY "
    "ordinal_position";

// Lists the tables of the database that the connection string names.
class MariadbTables final : public Catalog {
 public:
  MariadbTables(sql::Connection& database, const Pipeline& pipeline)
      : database_(database), pipeline_(pipeline) {}

  absl::StatusOr<Listing> List(const Tables& known) override {
    DQ_ASSIGN(const auto session,
              database_.Fetch("SELECT DATABASE(), CURRENT_USER()"));
    Listing listing;
    if (!session.at(0).at(0)) {
      listing.obstacles.push_back({"the source's URL names no database",
                                   "add DATABASE=NAME to the URL"});
      return listing;
    }
    DQ_ASSIGN(const auto locks, LockDefinitions(known));
    DQ_ASSIGN(auto tables, ListWithoutColumns());
    DQ_ASSIGN(const auto columns, database_.Fetch(kMariadbColumns));
    for (const sql::Connection::Row& column : columns) {
      const auto table = tables.find(*column[0]);
      if (table == tables.end()) {
        continue;
      }
      SourceTable& source = table->second.source;
      source.columns.push_back({.name = *column[1],
                                .type = column[2].value_or(""),
                                .key = column[3] == "PRI"});
      if (column[4].value_or("").find("select") == std::string::npos) {
        listing.left_out[source.name] = MissingRight(session[0], source);
      }
    }
    for (auto& [name, table] : tables) {
      if (table.source.columns.empty()) {
        listing.left_out[table.source.name] =
            MissingRight(session[0], table.source);
      }
      const auto lock = locks.find(name);
      if (lock == locks.end()) {
        return sql::DatabaseError(sql::Trouble::kBusy,
                                  name + " was created just now");
      }
      if (listing.left_out.contains(table.source.name)) {
        continue;
      }
      if (!lock->second.ok()) {
        return sql::DatabaseError(sql::Trouble::kBusy, MessageOf(lock->second));
      }
      listing.tables.push_back(std::move(table));
    }
    return listing;
  }

 private:
  // A consistent read does not notice RENAME TABLE, and would show another
  // table's old rows. Its moment is that of its first row, and these statements
  // read none. So from before that moment, each name keeps its table.
  absl::StatusOr<std::map<std::string, absl::Status>> LockDefinitions(
      const Tables& known) {
    DQ_ASSIGN(const auto listed, ListWithoutColumns());
    std::map<std::string, absl::Status> locks;
    for (const auto& [name, table] : listed) {
      locks.try_emplace(name);
    }
    // The list may lack a table that is being renamed.
    for (const auto& [name, table] : known) {
      if (table.is_followed() && pipeline_.Includes(name)) {
        locks.try_emplace(name.table);
      }
    }
    for (auto& [name, status] : locks) {
      status = database_
                   .Fetch(fmt::format("SELECT 1 FROM {} LIMIT 0",
                                      database_.Quote(name)))
                   .status();
      if (sql::IsTemporary(status)) {
        return status;
      }
    }
    return locks;
  }

  absl::StatusOr<std::map<std::string, CatalogTable>> ListWithoutColumns() {
    DQ_ASSIGN(const auto rows, database_.Fetch(kMariadbTables));
    std::map<std::string, CatalogTable> tables;
    for (const sql::Connection::Row& row : rows) {
      const TableName name{.table = *row[0]};
      if (!pipeline_.Includes(name)) {
        continue;
      }
      CatalogTable& table = tables[name.table];
      table.version = row[2].value_or("");
      table.source = {
          .name = name,
          .expression = database_.Quote(name.table),
          .estimated_rows =
              text::ToInteger<uint64_t>(row[1].value_or("")).value_or(0)};
      if (row[4] != "YES") {
        table.source.remarks.push_back(fmt::format(
            "its engine {} has no transactions, so it may be read at a later "
            "moment than the other tables, and writes to it wait meanwhile. To "
            "mend that: ALTER TABLE {} ENGINE = InnoDB",
            row[3].value_or(""), table.source.expression));
      }
    }
    return tables;
  }

  Obstacle MissingRight(const sql::Connection::Row& session,
                        const SourceTable& table) const {
    const std::string user = session[1].value_or("");
    const size_t at = user.rfind('@');
    return {fmt::format("{} may not read it", user),
            fmt::format("GRANT SELECT ON {}.{} TO {}@{}",
                        database_.Quote(*session[0]), table.expression,
                        database_.Quote(user.substr(0, at)),
                        database_.Quote(user.substr(at + 1)))};
  }

  sql::Connection& database_;
  const Pipeline& pipeline_;
};

}  // namespace

std::unique_ptr<Catalog> MariadbCatalog(sql::Connection& database,
                                        const Pipeline& pipeline) {
  return std::make_unique<MariadbTables>(database, pipeline);
}

}  // namespace deltaq::pipeline::polled
