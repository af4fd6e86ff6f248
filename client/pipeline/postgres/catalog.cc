#include "client/pipeline/postgres/catalog.h"

#include <algorithm>
#include <set>

#include "base/try.h"
#include "client/extract/triggers.h"
#include "client/pipeline/definitions.h"
#include "fmt/format.h"
#include "model/text/strings.h"

// A catalog row's xmin changes with every change of that row. So a table's
// shape includes xmins, and reveals even a change that was taken back.

namespace deltaq::pipeline {
namespace {

// Objects with lower OIDs than 16384 belong to the system.
constexpr std::string_view kRelationsQuery = R"(
SELECT c.oid, n.nspname, c.relname, format('%I.%I', n.nspname, c.relname),
  quote_ident(n.nspname), c.relkind, c.relpersistence, c.relreplident,
  c.relfilenode, CAST(GREATEST(c.reltuples, 0) AS bigint),
  i.inhparent, i.xmin, i.inhdetachpending,
  r.oid, COALESCE(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL,
  pg_has_role(c.relowner, 'USAGE'), has_any_column_privilege(c.oid, 'SELECT'),
  has_schema_privilege(n.oid, 'USAGE'), row_security_active(c.oid),
  quote_ident(pg_get_userbyid(c.relowner)), quote_ident(current_user)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_inherits i ON i.inhrelid = c.oid AND c.relispartition
  LEFT JOIN pg_publication_rel r ON r.prrelid = c.oid
    AND r.prpubid = (SELECT oid FROM pg_publication WHERE pubname = $1)
WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'f')
  AND c.relpersistence <> 't'
ORDER BY c.oid)";

// A deferrable key is no replica identity.
constexpr std::string_view kKeysQuery = R"(
SELECT i.indrelid, i.indisprimary, i.indisreplident, a.attname
FROM pg_index i JOIN pg_attribute a ON a.attrelid = i.indrelid
  AND a.attnum = ANY ((CAST(i.indkey AS int2[]))[0:i.indnkeyatts - 1])
WHERE i.indrelid >= 16384 AND (i.indisprimary OR i.indisreplident)
  AND i.indisvalid AND i.indimmediate)";

// A domain is replaced by the type under it.
constexpr std::string_view kColumnsQuery = R"(
WITH RECURSIVE under(domain, type, modifier) AS (
  SELECT oid, typbasetype, typtypmod FROM pg_type WHERE typtype = 'd'
  UNION ALL SELECT u.domain, t.typbasetype, t.typtypmod
  FROM under u JOIN pg_type t ON t.oid = u.type AND t.typtype = 'd')
SELECT a.attrelid, a.attnum, a.attname,
  format_type(COALESCE(u.type, a.atttypid), COALESCE(u.modifier, a.atttypmod)),
  a.attgenerated, a.xmin, a.atttypid
FROM pg_attribute a
  LEFT JOIN (under u JOIN pg_type t ON t.oid = u.type AND t.typtype <> 'd')
    ON u.domain = a.atttypid
WHERE a.attrelid = ANY (CAST($1 AS oid[])) AND a.attnum > 0
  AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum)";

// For each of the user's own types, the enum labels and the attributes that its
// values' text depends on, however deeply they are nested.
constexpr std::string_view kTypePartsQuery = R"(
WITH RECURSIVE used(root, type) AS (
  SELECT root, root FROM unnest(CAST($1 AS oid[])) root WHERE root >= 16384
  UNION SELECT u.root, part FROM used u JOIN pg_type t ON t.oid = u.type,
  LATERAL (SELECT t.typelem UNION ALL SELECT t.typbasetype
    UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid
    UNION ALL SELECT rngsubtype FROM pg_range
      WHERE t.oid IN (rngtypid, rngmultitypid)) parts(part)
  WHERE part >= 16384)
SELECT u.root, n.nspname, t.typname, p.label, p.version
FROM used u JOIN pg_type t ON t.oid = u.type
  JOIN pg_namespace n ON n.oid = t.typnamespace,
  LATERAL (SELECT enumlabel, xmin, enumsortorder FROM pg_enum
      WHERE enumtypid = t.oid
    UNION ALL SELECT NULL, xmin, attnum FROM pg_attribute
      WHERE attrelid = t.typrelid AND attnum > 0) p(label, version, place)
ORDER BY u.root, t.oid, p.place)";

std::string DigestQuery() {
  std::vector<std::string> parts;
  for (const std::string_view rows :
       {"pg_class WHERE oid >= 16384 AND relpersistence <> 't'",
        "pg_attribute WHERE attrelid >= 16384 AND attnum > 0",
        "pg_index WHERE indrelid >= 16384", "pg_type WHERE oid >= 16384",
        "pg_namespace", "pg_enum", "pg_inherits", "pg_publication_rel",
        "pg_auth_members"}) {
    parts.push_back(fmt::format(
        "(SELECT sum(hashtext(CAST(xmin AS text))) FROM {})", rows));
  }
  return fmt::format("SELECT {}", fmt::join(parts, ", "));
}

// Hands out the cells of a row one after another. A null is empty or zero.
class CatalogRow {
 public:
  explicit CatalogRow(const sql::Connection::Row& row) : row_(row) {}

  bool NextIsNull() const { return !row_.at(next_); }
  std::string Text() { return row_.at(next_++).value_or(""); }
  bool Flag() { return Text() == "true"; }
  char Letter() { return Text().c_str()[0]; }
  uint64_t Number() { return text::ToInteger<uint64_t>(Text()).value_or(0); }

 private:
  const sql::Connection::Row& row_;
  size_t next_ = 0;
};

using ColumnNames = std::set<std::string>;

// The members up to `role` are in the order of kRelationsQuery.
struct RelationEntry {
  // The columns of its old rows in the log, unless the identity is FULL.
  const ColumnNames& identity_columns() const {
    static const ColumnNames none;
    return identity == 'd' ? primary_key : identity == 'i' ? index_key : none;
  }

  uint64_t oid;
  TableName name;
  std::string quoted;
  std::string quoted_schema;
  char kind;
  char persistence;
  char identity;
  std::string file;
  uint64_t estimated_rows;
  uint64_t parent;
  std::string attachment;
  bool is_being_detached;
  std::string publication_entry;
  bool is_filtered;
  bool is_owned;
  bool may_select;
  bool may_use_schema;
  bool has_hidden_rows;
  std::string owner;
  std::string role;

  ColumnNames primary_key;
  ColumnNames index_key;
  std::vector<const RelationEntry*> partitions;
};

// The members are in the order of kColumnsQuery, after the relation.
struct ColumnEntry {
  uint64_t number;
  std::string name;
  std::string type;
  bool is_generated;
  std::string version;
  uint64_t type_oid;
};

struct TypeEntry {
  std::string versions;
  std::vector<EnumMemo> enums;
};

class CatalogReader {
 public:
  CatalogReader(sql::Connection& database, const Pipeline& pipeline)
      : database_(database), pipeline_(pipeline) {}

  absl::StatusOr<Catalog> Read(const std::string& publication) {
    DQ_TRY(ReadRelations(publication));
    DQ_TRY(ReadKeys());
    Catalog catalog;
    std::vector<uint64_t> selected;
    for (const auto& [oid, relation] : relations_) {
      if (relation.parent == 0 && pipeline_.Includes(relation.name)) {
        selected.push_back(oid);
      }
      if (!relation.publication_entry.empty()) {
        catalog.published[oid] = relation.quoted;
      }
    }
    DQ_TRY(ReadColumns(selected));
    for (const uint64_t oid : selected) {
      AddTable(relations_.at(oid), catalog);
    }
    return catalog;
  }

 private:
  template <typename Oids>
  absl::StatusOr<std::vector<sql::Connection::Row>> FetchFor(
      std::string_view query, const Oids& oids) {
    const std::string array = fmt::format("{{{}}}", fmt::join(oids, ","));
    return database_.Fetch(query, {std::string_view(array)});
  }

  absl::Status ReadRelations(const std::string& publication) {
    DQ_ASSIGN(
        const auto rows,
        database_.Fetch(kRelationsQuery, {std::string_view(publication)}));
    for (const sql::Connection::Row& cells : rows) {
      CatalogRow row(cells);
      RelationEntry relation{row.Number(), {row.Text(), row.Text()},
                             row.Text(),   row.Text(),
                             row.Letter(), row.Letter(),
                             row.Letter(), row.Text(),
                             row.Number(), row.Number(),
                             row.Text(),   row.Flag(),
                             row.Text(),   row.Flag(),
                             row.Flag(),   row.Flag(),
                             row.Flag(),   row.Flag(),
                             row.Text(),   row.Text()};
      const uint64_t oid = relation.oid;
      relations_.emplace(oid, std::move(relation));
    }
    for (const auto& [oid, relation] : relations_) {
      const auto parent = relations_.find(relation.parent);
      if (parent != relations_.end() && !relation.is_being_detached) {
        parent->second.partitions.push_back(&relation);
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadKeys() {
    DQ_ASSIGN(const auto rows, database_.Fetch(kKeysQuery));
    for (const sql::Connection::Row& cells : rows) {
      CatalogRow row(cells);
      const auto relation = relations_.find(row.Number());
      const bool is_primary = row.Flag();
      const bool is_identity = row.Flag();
      const std::string column = row.Text();
      if (relation != relations_.end() && is_primary) {
        relation->second.primary_key.insert(column);
      }
      if (relation != relations_.end() && is_identity) {
        relation->second.index_key.insert(column);
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadColumns(const std::vector<uint64_t>& tables) {
    DQ_ASSIGN(const auto rows, FetchFor(kColumnsQuery, tables));
    std::set<uint64_t> types;
    for (const sql::Connection::Row& cells : rows) {
      CatalogRow row(cells);
      std::vector<ColumnEntry>& columns = columns_[row.Number()];
      columns.push_back({row.Number(), row.Text(), row.Text(),
                         row.Letter() != '\0', row.Text(), row.Number()});
      types.insert(columns.back().type_oid);
    }
    return ReadTypeParts(types);
  }

  absl::Status ReadTypeParts(const std::set<uint64_t>& types) {
    DQ_ASSIGN(const auto rows, FetchFor(kTypePartsQuery, types));
    for (const sql::Connection::Row& cells : rows) {
      CatalogRow row(cells);
      TypeEntry& type = types_[row.Number()];
      const std::string schema = row.Text();
      const std::string name = row.Text();
      const bool is_label = !row.NextIsNull();
      const std::string label = row.Text();
      type.versions += fmt::format(" {}={}", label, row.Text());
      if (!is_label) {
        continue;
      }
      if (type.enums.empty() || type.enums.back().schema() != schema ||
          type.enums.back().name() != name) {
        type.enums.emplace_back().set_schema(schema);
        type.enums.back().set_name(name);
      }
      type.enums.back().add_labels(label);
    }
    return absl::OkStatus();
  }

  static void FindLeaves(const RelationEntry& relation,
                         std::vector<const RelationEntry*>& leaves) {
    if (relation.kind != 'p') {
      leaves.push_back(&relation);
    }
    for (const RelationEntry* partition : relation.partitions) {
      FindLeaves(*partition, leaves);
    }
  }

  // Returns the columns that identify a row both in the table and in the log.
  ColumnNames KeyOf(const RelationEntry& table) {
    const ColumnNames& key =
        table.index_key.empty() ? table.primary_key : table.index_key;
    const bool is_in_log =
        std::ranges::none_of(columns_[table.oid], [&](const ColumnEntry& each) {
          return each.is_generated && key.contains(each.name);
        });
    return is_in_log ? key : ColumnNames();
  }

  // Publishing a relation without a replica identity would make the
  // application's updates and deletions fail.
  static std::optional<Obstacle> WhyNotInLog(
      const std::vector<const RelationEntry*>& leaves, const ColumnNames& key) {
    Obstacle why;
    std::vector<std::string> statements;
    for (const RelationEntry* leaf : leaves) {
      if (leaf->kind == 'f') {
        return Obstacle{
            fmt::format("{} is a foreign table, whose changes are in no log",
                        leaf->quoted)};
      }
      if (leaf->persistence == 'u') {
        why.problem = fmt::format("{} is unlogged", leaf->quoted);
        statements.push_back(
            fmt::format("ALTER TABLE {} SET LOGGED;", leaf->quoted));
      }
      if (leaf->identity == 'f' ||
          (!key.empty() &&
           std::ranges::includes(leaf->identity_columns(), key))) {
        continue;
      }
      why.problem = fmt::format(
          "{} has {}", leaf->quoted,
          key.empty() ? "neither a key that the log can carry nor the replica "
                        "identity FULL"
                      : "a replica identity without the table's key");
      statements.push_back(fmt::format(
          "ALTER TABLE {} REPLICA IDENTITY {};", leaf->quoted,
          !key.empty() && leaf->primary_key == key ? "DEFAULT" : "FULL"));
    }
    why.remedy = fmt::to_string(fmt::join(statements, " "));
    return statements.empty() ? std::nullopt : std::optional(why);
  }

  static void FindMissingRights(const RelationEntry& leaf,
                                std::vector<Obstacle>& missing) {
    const std::string& role = leaf.role;
    if (!leaf.may_use_schema) {
      missing.push_back(
          {fmt::format("{} may not use schema {}", role, leaf.quoted_schema),
           fmt::format("GRANT USAGE ON SCHEMA {} TO {};", leaf.quoted_schema,
                       role)});
    }
    if (!leaf.may_select) {
      missing.push_back(
          {fmt::format("{} may not read {}", role, leaf.quoted),
           fmt::format("GRANT SELECT ON {} TO {};", leaf.quoted, role)});
    }
    if (leaf.has_hidden_rows) {
      missing.push_back({fmt::format("row-level security hides rows of {} from "
                                     "{}",
                                     leaf.quoted, role),
                         fmt::format("ALTER ROLE {} BYPASSRLS;", role)});
    }
  }

  // Returns the columns' share of the table's shape.
  std::string AddColumns(const RelationEntry& table, const ColumnNames& key,
                         SourceTable& source) {
    std::string shape;
    for (const ColumnEntry& column : columns_[table.oid]) {
      const TypeEntry& type = types_[column.type_oid];
      shape += fmt::format("\n{} {} {} {} {}{}", column.number, column.name,
                           column.type, key.contains(column.name),
                           column.version, type.versions);
      if (column.is_generated) {
        source.absent_columns.push_back(column.name);
        source.remarks.push_back(fmt::format(
            "the generated column {} will not arrive, because the log does not "
            "have its values",
            column.name));
        continue;
      }
      source.columns.push_back({static_cast<int64_t>(column.number),
                                column.name, column.type,
                                key.contains(column.name)});
      source.enums.insert(source.enums.end(), type.enums.begin(),
                          type.enums.end());
    }
    return shape;
  }

  void AddTable(const RelationEntry& table, Catalog& catalog) {
    std::vector<const RelationEntry*> leaves;
    FindLeaves(table, leaves);
    const ColumnNames key = KeyOf(table);
    CatalogTable entry{
        .source = {
            .name = table.name,
            .expression = (table.kind == 'p' ? "" : "ONLY ") + table.quoted}};
    std::string shape = AddColumns(table, key, entry.source);
    std::optional<Obstacle> why = WhyNotInLog(leaves, key);
    if (entry.source.columns.empty()) {
      why = {"it has no column that the log can carry"};
    }
    if (why) {
      catalog.left_out.emplace(table.name, *std::move(why));
      return;
    }
    for (const RelationEntry* leaf : leaves) {
      // An entry with a row filter or a column list is replaced.
      const bool is_published =
          !leaf->publication_entry.empty() && !leaf->is_filtered;
      entry.relations.push_back({static_cast<uint32_t>(leaf->oid), leaf->quoted,
                                 leaf->file, is_published});
      entry.source.estimated_rows += leaf->estimated_rows;
      FindMissingRights(*leaf, entry.missing_rights);
      if (!is_published && !leaf->is_owned) {
        entry.missing_rights.push_back(
            {fmt::format("{} does not own {}, and so may not publish it",
                         leaf->role, leaf->quoted),
             fmt::format("GRANT {} TO {};", leaf->owner, leaf->role)});
      }
      shape += fmt::format("\n{} {} {}", leaf->oid, leaf->attachment,
                           leaf->publication_entry);
    }
    entry.source.shape = extract::ShortHash(shape);
    catalog.tables.emplace(table.name, std::move(entry));
  }

  sql::Connection& database_;
  const Pipeline& pipeline_;
  // All three are by OID.
  std::map<uint64_t, RelationEntry> relations_;
  std::map<uint64_t, std::vector<ColumnEntry>> columns_;
  std::map<uint64_t, TypeEntry> types_;
};

}  // namespace

absl::StatusOr<Catalog> ReadCatalog(sql::Connection& database,
                                    const Pipeline& pipeline,
                                    const std::string& publication) {
  return CatalogReader(database, pipeline).Read(publication);
}

SourceReport ReportCatalog(const Catalog& catalog, const Pipeline& pipeline,
                           const Tables& known) {
  SourceReport report{.left_out = catalog.left_out};
  std::set<std::string> remedies;
  for (const auto& [name, table] : catalog.tables) {
    const auto found = known.find(name);
    const bool is_late = !known.empty() &&
                         (found == known.end() || !found->second.is_followed());
    if (is_late && !table.missing_rights.empty()) {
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
    DQ_TRY(database_.Run("PREPARE catalog_digest AS " + DigestQuery()));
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
