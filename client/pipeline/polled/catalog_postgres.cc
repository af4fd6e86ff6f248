#include <algorithm>

#include "base/try.h"
#include "client/extract/triggers.h"
#include "client/pipeline/polled/catalog.h"
#include "client/pipeline/postgres/relations.h"
#include "fmt/format.h"

namespace deltaq::pipeline::polled {
namespace {

std::optional<Obstacle> WhyNoTriggers(const RelationEntry& table) {
  if (!table.is_owned) {
    return Obstacle{fmt::format("{} does not own it", table.role),
                    fmt::format("GRANT {} TO {};", table.owner, table.role)};
  }
  if (!table.may_create_in_schema) {
    return Obstacle{fmt::format("{} may not create tables in schema {}",
                                table.role, table.quoted_schema),
                    fmt::format("GRANT CREATE ON SCHEMA {} TO {};",
                                table.quoted_schema, table.role)};
  }
  return std::nullopt;
}

std::optional<Obstacle> WhyNotPolled(const RelationEntry& table,
                                     bool is_standby) {
  for (const RelationEntry* leaf : table.Leaves()) {
    if (leaf->kind == 'f') {
      return Obstacle{fmt::format(
          "{} is a foreign table, which cannot be read at the same moment as "
          "the others",
          leaf->quoted)};
    }
    if (leaf->persistence == 'u' && is_standby) {
      return Obstacle{fmt::format("{} is unlogged, so a standby lacks its rows",
                                  leaf->quoted),
                      fmt::format("ALTER TABLE {} SET LOGGED;", leaf->quoted)};
    }
  }
  return std::nullopt;
}

class PostgresTables final : public Catalog {
 public:
  PostgresTables(sql::Connection& database, const Pipeline& pipeline)
      : database_(database), pipeline_(pipeline) {}

  absl::StatusOr<Listing> List(const Tables& known) override {
    DQ_ASSIGN(
        const auto server,
        database_.Fetch("SELECT CAST(current_setting('server_version_num') AS "
                        "int) < 120000, pg_is_in_recovery()"));
    Listing listing;
    if (server.at(0).at(0) == "true") {
      listing.obstacles.push_back({"a pipeline needs PostgreSQL 12 or later"});
      return listing;
    }
    const bool is_standby = server[0][1] == "true";
    // With this search path, the catalog names each type with its schema.
    DQ_TRY(database_.Run("SET search_path = pg_catalog"));
    DQ_ASSIGN(const Relations found,
              ReadRelations(database_, pipeline_, /*publication=*/""));
    DQ_TRY(database_.Run("RESET search_path"));
    for (const RelationEntry* relation : found.selected) {
      CatalogTable table{
          .source = found.Describe(*relation, relation->primary_key,
                                   GeneratedColumns::kPresent),
          .trigger_target = relation->quoted};
      table.version = table.source.shape;
      table.without_triggers = is_standby ? Obstacle{"the source is a standby"}
                                          : WhyNoTriggers(*relation);
      std::optional<Obstacle> why_not = WhyNotPolled(*relation, is_standby);
      const std::vector<Obstacle> missing = relation->MissingRightsToRead();
      if (table.source.columns.empty()) {
        why_not = {"it has no column"};
      } else if (!missing.empty() && IsLateTable(known, relation->name)) {
        why_not = missing.front();
      }
      if (why_not) {
        listing.left_out.emplace(relation->name, *std::move(why_not));
        continue;
      }
      for (const Obstacle& right : missing) {
        if (std::ranges::count(listing.obstacles, right.remedy,
                               &Obstacle::remedy) == 0) {
          listing.obstacles.push_back(right);
        }
      }
      listing.tables.push_back(std::move(table));
    }
    return listing;
  }

  // Two reads with the same snapshot see the same transactions.
  absl::StatusOr<Stamps> ReadStamps() override {
    DQ_ASSIGN(
        const auto stamps,
        database_.Fetch(
            CatalogDigestQuery({"pg_trigger", "pg_proc WHERE oid >= 16384"}) +
            ", CAST(txid_current_snapshot() AS text)"));
    return Stamps{.data = stamps.at(0).at(1).value_or(""),
                  .catalog = extract::ShortHash(stamps[0][0].value_or(""))};
  }

 private:
  sql::Connection& database_;
  const Pipeline& pipeline_;
};

}  // namespace

std::unique_ptr<Catalog> PostgresCatalog(sql::Connection& database,
                                         const Pipeline& pipeline) {
  return std::make_unique<PostgresTables>(database, pipeline);
}

}  // namespace deltaq::pipeline::polled
