#pragma once

// The rows of PostgreSQL's catalog that describe tables, from version 12 on.
// Reading the log and polling each draw their own conclusions from them.
//
// A catalog row's xmin changes with every change of that row. So versions are
// xmins, and reveal even a change that was taken back.

#include <cstdint>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/source.h"

namespace deltaq::pipeline {

using ColumnNames = std::set<std::string>;

// A table or a partition. The letters are those of pg_class.
struct RelationEntry {
  // Returns the relations that hold its rows: itself, or its lowest partitions.
  std::vector<const RelationEntry*> Leaves() const;
  std::vector<Obstacle> MissingRightsToRead() const;

  // These are in the order of the query that reads them.
  uint64_t oid;
  TableName name;
  std::string quoted;
  std::string quoted_schema;
  char kind;
  char persistence;
  char identity;
  // Changes when the relation is truncated or rewritten.
  std::string file;
  uint64_t estimated_rows;
  // 0 unless it is a partition.
  uint64_t parent;
  // The version of its tie to the parent.
  std::string attachment;
  bool is_being_detached;
  // Empty unless the publication has it.
  std::string publication_entry;
  bool is_filtered;
  bool is_owned;
  bool may_select;
  bool may_use_schema;
  bool may_create_in_schema;
  bool has_hidden_rows;
  // Both are quoted. `role` is ours.
  std::string owner;
  std::string role;

  ColumnNames primary_key;
  bool has_deferrable_key = false;
  // The columns of the index that is its replica identity.
  ColumnNames index_key;
  // Changes when one of these keys is dropped and added again. Meanwhile it may
  // have repeated.
  std::string key_versions;
  std::vector<const RelationEntry*> partitions;
};

// The members are in the order of the query that reads them.
struct ColumnEntry {
  uint64_t number;
  std::string name;
  std::string type;
  bool is_generated;
  std::string version;
  uint64_t type_oid;
};

// What the text of a type's values depends on.
struct TypeEntry {
  std::string versions;
  std::vector<EnumMemo> enums;
};

enum class GeneratedColumns : uint8_t { kAbsent, kPresent };

// Its parts point at each other, so it is moved and never copied.
struct Relations {
  Relations() = default;
  Relations(Relations&&) = default;
  Relations& operator=(Relations&&) = default;

  // REQUIRES: `table` is selected.
  SourceTable Describe(const RelationEntry& table, const ColumnNames& key,
                       GeneratedColumns generated) const;

  // A restore from a dump may give the same OIDs to other things, but it has
  // another value here.
  std::string database;
  // The maps are by OID.
  std::map<uint64_t, RelationEntry> relations;
  // The tables that the file selects. Only these have columns.
  std::vector<const RelationEntry*> selected;
  std::map<uint64_t, std::vector<ColumnEntry>> columns;
  std::map<uint64_t, TypeEntry> types;
};

// It takes several queries, so the result is consistent only if the database is
// in a consistent read, or its digest stays the same.
absl::StatusOr<Relations> ReadRelations(sql::Connection& database,
                                        const Pipeline& pipeline,
                                        const std::string& publication);

// Returns a quick query for one text, which changes whenever the result of
// ReadRelations does. Each of `further_rows` is a statement from its FROM on.
std::string CatalogDigestQuery(
    std::initializer_list<std::string_view> further_rows = {});

// Whether the table has appeared since the first run. Such a table is left out
// if we lack a right to it, where any other is an obstacle.
bool IsLateTable(const Tables& known, const TableName& name);

}  // namespace deltaq::pipeline
