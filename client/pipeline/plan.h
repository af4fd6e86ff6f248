#pragma once

// Works out what a run would do, and changes nothing anywhere.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "client/load/tables/sql_target.h"
#include "client/pipeline/context.h"
#include "client/pipeline/source.h"

namespace deltaq::pipeline {

// What a run would do to one field of a DataSource.
struct FieldChange {
  enum class Kind : uint8_t { kAdd, kRename, kRetype, kDrop };

  Kind kind = Kind::kAdd;
  std::string field;
  // The former name for kRename, and the former type for kRetype.
  std::string was;
  // Empty for kDrop.
  std::string type;
};

struct PlannedTable {
  TableName name;
  // Its DataSource.
  std::string source;
  load::Destination destination;
  Method method = Method::kLog;
  // The names of its key's columns. Empty if it has no key.
  std::vector<std::string> key;
  // Why it would be read whole. Empty if it would not be.
  std::string copy_reason;
  uint64_t estimated_rows = 0;
  // Whether the pipeline has a DataSource for it already.
  bool is_defined = false;
  std::vector<FieldChange> field_changes;
  std::vector<std::string> key_figures;
  // The field of each column whose own name a field cannot have.
  std::map<std::string, std::string> renamed_columns;
  // Columns that do not arrive, because of the file or because of the source.
  std::vector<std::string> excluded_columns;
  std::vector<std::string> absent_columns;
  std::vector<std::string> remarks;
};

struct Plan {
  std::vector<PlannedTable> tables;
  std::map<TableName, Obstacle> left_out;
  // Tables that the pipeline has carried and that stay in the target: those
  // that the source no longer has, and those that the file no longer selects.
  std::vector<TableName> dropped;
  std::vector<TableName> deselected;
  // What a run would create or change in the source, as a sentence each.
  std::vector<std::string> steps;
  // By where they are mended: "server", "source", "file" or "target".
  std::multimap<std::string, Obstacle> obstacles;
};

// A server or database that cannot be reached is an obstacle. Without the
// server, the rest is planned as a first run.
Plan MakePlan(const Context& context);

}  // namespace deltaq::pipeline
