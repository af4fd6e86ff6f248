#include "client/pipeline/postgres/catalog.h"

#include <algorithm>
#include <set>

#include "base/try.h"
#include "client/pipeline/definitions.h"
#include "client/pipeline/postgres/relations.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

// A deferrable key is no replica identity.
ColumnNames ImmediateKeyOf(const RelationEntry& relation) {
  return relation.has_deferrable_key ? ColumnNames() : relation.primary_key;
}

// Returns the columns of the old rows in the log, unless the identity is FULL.
ColumnNames IdentityOf(const RelationEntry& relation) {
  return relation.identity == 'd'   ? ImmediateKeyOf(relation)
         : relation.identity == 'i' ? relation.index_key
                                    : ColumnNames();
}

// Returns the columns that identify a row both in the table and in the log.
ColumnNames KeyInLog(const Relations& found, const RelationEntry& table) {
  const ColumnNames key =
      table.index_key.empty() ? ImmediateKeyOf(table) : table.index_key;
  const bool is_in_log = std::ranges::none_of(
      found.columns.at(table.oid), [&](const ColumnEntry& each) {
        return each.is_generated && key.contains(each.name);
      });
  return is_in_log ? key : ColumnNames();
}

// Publishing a relation without a replica identity would make the application's
// updates and deletions fail.
std::optional<Obstacle> WhyNotInLog(const RelationEntry& table,
                                    const ColumnNames& key) {
  Obstacle why;
  std::vector<std::string> statements;
  for (const RelationEntry* leaf : table.Leaves()) {
    if (leaf->kind == 'f') {
      return Obstacle{fmt::format(
          "{} is a foreign table, whose changes are in no log", leaf->quoted)};
    }
    if (leaf->persistence == 'u') {
      why.problem = fmt::format("{} is unlogged", leaf->quoted);
      statements.push_back(
          fmt::format("ALTER TABLE {} SET LOGGED;", leaf->quoted));
    }
    if (leaf->identity == 'f' ||
        (!key.empty() && std::ranges::includes(IdentityOf(*leaf), key))) {
      continue;
    }
    why.problem = fmt::format(
        "{} has {}", leaf->quoted,
        key.empty() ? "neither a key that the log can carry nor the replica "
                      "identity FULL"
                    : "a replica identity without the table's key");
    statements.push_back(fmt::format(
        "ALTER TABLE {} REPLICA IDENTITY {};", leaf->quoted,
        !key.empty() && ImmediateKeyOf(*leaf) == key ? "DEFAULT" : "FULL"));
  }
  why.remedy = fmt::to_string(fmt::join(statements, " "));
  return statements.empty() ? std::nullopt : std::optional(why);
}

void AddLeaf(const RelationEntry& leaf, CatalogTable& table) {
  // An entry with a row filter or a column list is replaced.
  const bool is_published =
      !leaf.publication_entry.empty() && !leaf.is_filtered;
  table.relations.push_back(
      {static_cast<uint32_t>(leaf.oid), leaf.quoted, leaf.file, is_published});
  for (Obstacle& missing : leaf.MissingRightsToRead()) {
    table.missing_rights.push_back(std::move(missing));
  }
  if (!is_published && !leaf.is_owned) {
    table.missing_rights.push_back(
        {fmt::format("{} does not own {}, and so may not publish it", leaf.role,
                     leaf.quoted),
         fmt::format("GRANT {} TO {};", leaf.owner, leaf.role)});
  }
}

void AddTable(const Relations& found, const RelationEntry& table,
              Catalog& catalog) {
  const ColumnNames key = KeyInLog(found, table);
  CatalogTable entry{.source =
                         found.Describe(table, key, GeneratedColumns::kAbsent)};
  std::optional<Obstacle> why = WhyNotInLog(table, key);
  if (entry.source.columns.empty()) {
    why = {"it has no column that the log can carry"};
  }
  if (why) {
    catalog.left_out.emplace(table.name, *std::move(why));
    return;
  }
  for (const std::string& column : entry.source.absent_columns) {
    entry.source.remarks.push_back(
        fmt::format("the generated column {} will not arrive, because the log "
                    "does not have its values",
                    column));
  }
  for (const RelationEntry* leaf : table.Leaves()) {
    AddLeaf(*leaf, entry);
  }
  catalog.tables.emplace(table.name, std::move(entry));
}

}  // namespace

absl::StatusOr<Catalog> ReadCatalog(sql::Connection& database,
                                    const Pipeline& pipeline,
                                    const std::string& publication) {
  DQ_ASSIGN(const Relations found,
            ReadRelations(database, pipeline, publication));
  Catalog catalog;
  for (const auto& [oid, relation] : found.relations) {
    if (!relation.publication_entry.empty()) {
      catalog.published[oid] = relation.quoted;
    }
  }
  for (const RelationEntry* table : found.selected) {
    AddTable(found, *table, catalog);
  }
  return catalog;
}

SourceReport ReportCatalog(const Catalog& catalog, const Pipeline& pipeline,
                           const Tables& known) {
  SourceReport report{.left_out = catalog.left_out};
  std::set<std::string> remedies;
  for (const auto& [name, table] : catalog.tables) {
    if (IsLateTable(known, name) && !table.missing_rights.empty()) {
      report.left_out.emplace(name, table.missing_rights.front());
      continue;
    }
    report.tables.push_back(table.source);
    if (WhyTableNeedsCopy(pipeline, known, table.source).empty()) {
      continue;
    }
    for (const Obstacle& missing : table.missing_rights) {
      if (remedies.insert(missing.remedy).second) {
        report.obstacles.push_back(missing);
      }
    }
  }
  return report;
}

CatalogWatch::CatalogWatch(sql::Connection& database, const Pipeline& pipeline,
                           std::string publication)
    : database_(database),
      pipeline_(pipeline),
      publication_(std::move(publication)) {}

absl::StatusOr<bool> CatalogWatch::Refresh() {
  if (digest_.empty()) {
    DQ_TRY(database_.Run("PREPARE catalog_digest AS " + CatalogDigestQuery()));
  }
  DQ_ASSIGN(auto digest, database_.Fetch("EXECUTE catalog_digest"));
  if (digest.at(0) == digest_) {
    return false;
  }
  DQ_ASSIGN(const sql::Transaction read,
            sql::Transaction::Begin(database_, sql::Access::kConsistentRead));
  DQ_ASSIGN(catalog_, ReadCatalog(database_, pipeline_, publication_));
  digest_ = std::move(digest[0]);
  return true;
}

}  // namespace deltaq::pipeline
