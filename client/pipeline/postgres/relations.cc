#include "client/pipeline/postgres/relations.h"

#include "base/try.h"
#include "client/extract/triggers.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::pipeline {
namespace {

// Objects with lower OIDs than 16384 belong to the system. to_jsonb reads the
// columns that older versions lack.
constexpr std::string_view kRelationsQuery = R"(
SELECT c.oid, n.nspname, c.relname, format('%I.%I', n.nspname, c.relname),
  quote_ident(n.nspname), c.relkind, c.relpersistence, c.relreplident,
  c.relfilenode, CAST(GREATEST(c.reltuples, 0) AS bigint),
  i.inhparent, CAST(i.xmin AS text), to_jsonb(i)->>'inhdetachpending',
  r.oid, COALESCE(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL,
  pg_has_role(c.relowner, 'USAGE'), has_any_column_privilege(c.oid, 'SELECT'),
  has_schema_privilege(n.oid, 'USAGE'), has_schema_privilege(n.oid, 'CREATE'),
  row_security_active(c.oid),
  quote_ident(pg_get_userbyid(c.relowner)), quote_ident(current_user)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_inherits i ON i.inhrelid = c.oid AND c.relispartition
  LEFT JOIN pg_publication_rel r ON r.prrelid = c.oid
    AND r.prpubid = (SELECT oid FROM pg_publication WHERE pubname = {})
WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'f')
  AND c.relpersistence <> 't'
ORDER BY c.oid)";

constexpr std::string_view kKeysQuery = R"(
SELECT i.indrelid, i.indisprimary, i.indisreplident, i.indimmediate, a.attname,
  COALESCE(c.oid, i.indexrelid)
FROM pg_index i JOIN pg_attribute a ON a.attrelid = i.indrelid
  AND a.attnum = ANY ((CAST(i.indkey AS int2[]))[0:i.indnkeyatts - 1])
  LEFT JOIN pg_constraint c ON c.conrelid = i.indrelid
    AND c.conindid = i.indexrelid AND c.contype IN ('p', 'u')
WHERE i.indrelid >= 16384 AND (i.indisprimary OR i.indisreplident)
  AND i.indisvalid
ORDER BY i.indisprimary, a.attnum)";

constexpr std::string_view kDatabaseQuery = R"(
SELECT system_identifier || '.' || oid FROM pg_control_system(), pg_database
WHERE datname = current_database())";

// A domain is replaced by the type under it.
constexpr std::string_view kColumnsQuery = R"(
WITH RECURSIVE under(domain, type, modifier) AS (
  SELECT oid, typbasetype, typtypmod FROM pg_type WHERE typtype = 'd'
  UNION ALL SELECT u.domain, t.typbasetype, t.typtypmod
  FROM under u JOIN pg_type t ON t.oid = u.type AND t.typtype = 'd')
SELECT a.attrelid, a.attnum, a.attname,
  format_type(COALESCE(u.type, a.atttypid), COALESCE(u.modifier, a.atttypmod)),
  a.attgenerated, CAST(a.xmin AS text), a.atttypid
FROM pg_attribute a
  LEFT JOIN (under u JOIN pg_type t ON t.oid = u.type AND t.typtype <> 'd')
    ON u.domain = a.atttypid
WHERE a.attrelid = ANY (CAST({} AS oid[])) AND a.attnum > 0
  AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum)";

// For each of the user's own types, the enum labels and the attributes that its
// values' text depends on, however deeply they are nested.
constexpr std::string_view kTypePartsQuery = R"(
WITH RECURSIVE used(root, type) AS (
  SELECT root, root FROM unnest(CAST({} AS oid[])) root WHERE root >= 16384
  UNION SELECT u.root, part FROM used u JOIN pg_type t ON t.oid = u.type,
  LATERAL (SELECT t.typelem UNION ALL SELECT t.typbasetype
    UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid
    UNION ALL SELECT rngsubtype FROM pg_range r WHERE t.oid IN (rngtypid,
      CAST(to_jsonb(r)->>'rngmultitypid' AS oid))) parts(part)
  WHERE part >= 16384)
SELECT u.root, n.nspname, t.typname, p.label, CAST(p.version AS text)
FROM used u JOIN pg_type t ON t.oid = u.type
  JOIN pg_namespace n ON n.oid = t.typnamespace,
  LATERAL (SELECT enumlabel, xmin, enumsortorder FROM pg_enum
      WHERE enumtypid = t.oid
    UNION ALL SELECT NULL, xmin, attnum FROM pg_attribute
      WHERE attrelid = t.typrelid AND attnum > 0) p(label, version, place)
ORDER BY u.root, t.oid, p.place)";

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

std::string ArrayOf(const std::set<uint64_t>& oids) {
  return fmt::format("{{{}}}", fmt::join(oids, ","));
}

class RelationsReader {
 public:
  explicit RelationsReader(sql::Connection& database) : database_(database) {}

  absl::StatusOr<Relations> Read(const Pipeline& pipeline,
                                 const std::string& publication) && {
    DQ_TRY(ReadRelations(publication));
    DQ_TRY(ReadKeys());
    DQ_ASSIGN(const auto database, database_.Fetch(kDatabaseQuery));
    found_.database = database.at(0).at(0).value_or("");
    std::set<uint64_t> selected;
    for (const auto& [oid, relation] : found_.relations) {
      if (relation.parent == 0 && pipeline.Includes(relation.name)) {
        selected.insert(oid);
        found_.selected.push_back(&relation);
        found_.columns.try_emplace(oid);
      }
    }
    DQ_TRY(ReadColumns(selected));
    return std::move(found_);
  }

 private:
  absl::StatusOr<std::vector<sql::Connection::Row>> FetchWith(
      std::string_view query, std::string_view parameter) {
    return database_.Fetch(
        fmt::format(fmt::runtime(query), database_.Placeholder(1)),
        {parameter});
  }

  absl::Status ReadRelations(const std::string& publication) {
    DQ_ASSIGN(const auto rows, FetchWith(kRelationsQuery, publication));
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
                             row.Flag(),   row.Text(),
                             row.Text()};
      const uint64_t oid = relation.oid;
      found_.relations.emplace(oid, std::move(relation));
    }
    for (const auto& [oid, relation] : found_.relations) {
      const auto parent = found_.relations.find(relation.parent);
      if (parent != found_.relations.end() && !relation.is_being_detached) {
        parent->second.partitions.push_back(&relation);
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadKeys() {
    DQ_ASSIGN(const auto rows, database_.Fetch(kKeysQuery));
    for (const sql::Connection::Row& cells : rows) {
      CatalogRow row(cells);
      const auto relation = found_.relations.find(row.Number());
      const bool is_primary = row.Flag();
      const bool is_identity = row.Flag();
      const bool is_immediate = row.Flag();
      const std::string column = row.Text();
      if (relation == found_.relations.end()) {
        continue;
      }
      relation->second.key_versions += " " + row.Text();
      if (is_primary) {
        relation->second.primary_key.insert(column);
        relation->second.has_deferrable_key = !is_immediate;
      }
      if (is_identity) {
        relation->second.index_key.insert(column);
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadColumns(const std::set<uint64_t>& tables) {
    DQ_ASSIGN(const auto rows, FetchWith(kColumnsQuery, ArrayOf(tables)));
    std::set<uint64_t> types;
    for (const sql::Connection::Row& cells : rows) {
      CatalogRow row(cells);
      std::vector<ColumnEntry>& columns = found_.columns[row.Number()];
      columns.push_back({row.Number(), row.Text(), row.Text(),
                         row.Letter() != '\0', row.Text(), row.Number()});
      types.insert(columns.back().type_oid);
      found_.types.try_emplace(columns.back().type_oid);
    }
    return ReadTypeParts(types);
  }

  absl::Status ReadTypeParts(const std::set<uint64_t>& types) {
    DQ_ASSIGN(const auto rows, FetchWith(kTypePartsQuery, ArrayOf(types)));
    for (const sql::Connection::Row& cells : rows) {
      CatalogRow row(cells);
      TypeEntry& type = found_.types[row.Number()];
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

  sql::Connection& database_;
  Relations found_;
};

void AddLeaves(const RelationEntry& relation,
               std::vector<const RelationEntry*>& leaves) {
  if (relation.kind != 'p') {
    leaves.push_back(&relation);
  }
  for (const RelationEntry* partition : relation.partitions) {
    AddLeaves(*partition, leaves);
  }
}

}  // namespace

std::vector<const RelationEntry*> RelationEntry::Leaves() const {
  std::vector<const RelationEntry*> leaves;
  AddLeaves(*this, leaves);
  return leaves;
}

std::vector<Obstacle> RelationEntry::MissingRightsToRead() const {
  std::vector<Obstacle> missing;
  if (!may_use_schema) {
    missing.push_back(
        {fmt::format("{} may not use schema {}", role, quoted_schema),
         fmt::format("GRANT USAGE ON SCHEMA {} TO {};", quoted_schema, role)});
  }
  if (!may_select) {
    missing.push_back({fmt::format("{} may not read {}", role, quoted),
                       fmt::format("GRANT SELECT ON {} TO {};", quoted, role)});
  }
  if (has_hidden_rows) {
    missing.push_back(
        {fmt::format("row-level security hides rows of {} from {}", quoted,
                     role),
         fmt::format("ALTER ROLE {} BYPASSRLS;", role)});
  }
  return missing;
}

SourceTable Relations::Describe(const RelationEntry& table,
                                const ColumnNames& key,
                                GeneratedColumns generated) const {
  SourceTable source{
      .name = table.name,
      .expression = (table.kind == 'p' ? "" : "ONLY ") + table.quoted,
      .identity = fmt::format("{}.{}", database, table.oid)};
  std::string shape = source.identity + table.key_versions;
  for (const ColumnEntry& column : columns.at(table.oid)) {
    const TypeEntry& type = types.at(column.type_oid);
    const bool is_key = key.contains(column.name);
    shape += fmt::format("\n{} {} {} {} {}{}", column.number, column.name,
                         column.type, is_key, column.version, type.versions);
    if (column.is_generated && generated == GeneratedColumns::kAbsent) {
      source.absent_columns.push_back(column.name);
      continue;
    }
    source.columns.push_back({static_cast<int64_t>(column.number), column.name,
                              column.type, is_key});
    source.enums.insert(source.enums.end(), type.enums.begin(),
                        type.enums.end());
  }
  for (const RelationEntry* leaf : table.Leaves()) {
    source.estimated_rows += leaf->estimated_rows;
    shape += fmt::format("\n{} {} {}{}", leaf->oid, leaf->attachment,
                         leaf->publication_entry, leaf->key_versions);
  }
  source.shape = extract::ShortHash(shape);
  return source;
}

absl::StatusOr<Relations> ReadRelations(sql::Connection& database,
                                        const Pipeline& pipeline,
                                        const std::string& publication) {
  return RelationsReader(database).Read(pipeline, publication);
}

std::string CatalogDigestQuery(
    std::initializer_list<std::string_view> further_rows) {
  std::vector<std::string_view> catalogs = {
      "pg_class WHERE oid >= 16384 AND relpersistence <> 't'",
      "pg_attribute WHERE attrelid >= 16384 AND attnum > 0",
      "pg_index WHERE indrelid >= 16384",
      "pg_type WHERE oid >= 16384",
      "pg_namespace",
      "pg_enum",
      "pg_inherits",
      "pg_publication_rel",
      "pg_auth_members"};
  catalogs.insert(catalogs.end(), further_rows);
  std::vector<std::string> sums;
  sums.reserve(catalogs.size());
  for (const std::string_view rows : catalogs) {
    sums.push_back(fmt::format(
        "(SELECT sum(hashtext(CAST(xmin AS text))) FROM {})", rows));
  }
  return fmt::format("SELECT concat_ws('.', {})", fmt::join(sums, ", "));
}

bool IsLateTable(const Tables& known, const TableName& name) {
  const auto found = known.find(name);
  return !known.empty() &&
         (found == known.end() || !found->second.is_followed());
}

}  // namespace deltaq::pipeline
