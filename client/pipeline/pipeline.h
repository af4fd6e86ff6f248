#pragma once

// What a pipeline's file says. docs/pipelines.md describes each key.

#include <compare>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "client/extract/job.h"
#include "client/load/transform/rules.h"
#include "client/odata/settings.h"
#include "deltaq/target_rules.h"

namespace deltaq::pipeline {

struct TableName {
  auto operator<=>(const TableName&) const = default;

  // Returns "schema.table", or "table" if there is no schema.
  std::string ToString() const;
  // PostgreSQL's default schema is "public".
  bool in_default_schema() const {
    return schema.empty() || schema == "public";
  }

  // Empty where the database has no schemas.
  std::string schema;
  std::string table;
};

// How the changes of a source, or of one table, are found.
enum class Method : uint8_t {
  // PostgreSQL's logical decoding. It serves all tables or none.
  kLog,
  // For each table, the best of the next three that the source allows.
  kPoll,
  kChangePointers,
  kGenericDelta,
  kSnapshot,
  // What kPoll chooses for an OData service. A file cannot name it.
  kDeltaToken,
};

// One [tables."NAME"] section.
struct TableSettings {
  std::optional<TargetKind> kind;
  // The table's name in the target, in place of the usual one.
  std::string target_table;
  std::vector<std::string> exclude_columns;
  // The section has that key, if only with an empty list.
  bool has_exclude_columns = false;
  // Columns that travel as text, whatever their type.
  std::vector<std::string> text_columns;
  // If absent, they are chosen as `deltaq source infer` chooses them.
  std::optional<std::vector<std::string>> key_figures;
  load::Rules rules;

  // The rest is only for a source that is polled.
  std::optional<Method> method;
  // Replaces the primary key.
  std::vector<std::string> key;
  std::optional<extract::GenericDelta> generic_delta;
  std::optional<absl::Duration> snapshot_every;
};

struct Pipeline {
  // Whether `tables` selects the table, and `exclude` does not.
  bool Includes(const TableName& table) const;
  // Returns the table's section, or the defaults.
  const TableSettings& SettingsOf(const TableName& table) const;

  // Also the name of its subscription.
  std::string name;
  // The folder of the file. Relative paths start there.
  std::filesystem::path folder;
  // How long queued records stay after they are loaded.
  absl::Duration retention = absl::Hours(7 * 24);

  std::string source_url;
  // Only for a source_url that starts with "odata:".
  odata::Settings odata;
  // Patterns, in which * is any run of characters. One without a point names
  // tables of the default schema, except that "*" names all.
  std::vector<std::string> tables;
  std::vector<std::string> exclude;
  Method method = Method::kLog;
  // The interval of a source that is polled.
  absl::Duration every = absl::Seconds(1);

  // A relative SQLite path is already resolved against `folder`.
  std::string target_url;
  TargetKind kind = TargetKind::kDso;
  // If set, the schema of all tables in the target.
  std::string target_schema;

  // By "schema.table" or, in the default schema, also by "table".
  std::map<std::string, TableSettings> table_settings;
};

// Whether a pattern of Pipeline::tables names the table.
bool PatternNames(std::string_view pattern, const TableName& name);

// Whether the URL is one that libpq connects to.
bool IsPostgresUrl(std::string_view url);

}  // namespace deltaq::pipeline
