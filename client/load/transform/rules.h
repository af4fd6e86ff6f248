#pragma once

// The rules by which a DataSource's records become a table's rows, as a file
// gives them. Whether they suit the DataSource is for Mapping to say.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/toml/toml_table.h"
#include "deltaq/value.h"

namespace deltaq::load {

// Where a rule is written.
struct RulePlace {
  // Returns an error that names the file, the line and the key.
  absl::Status Problem(std::string_view problem) const;

  // Absent for a rule that comes from a flag.
  std::optional<TomlTable> table;
  std::string key;
};

// An expression in the target's SQL.
struct Expression {
  std::string sql;
  RulePlace place;
};

struct Lookup {
  // A DataSource of the subscription, or a table of the target.
  std::string table;
  // The keys are columns of that table, and the values fields of the record.
  std::map<std::string, std::string> on;
  std::string take;
  // A record that finds no row fails. Otherwise it gets null.
  bool required = false;
};

// Exactly one of `field`, `sql` and `lookup` is set.
struct ColumnRule {
  std::string name;
  std::string field;
  std::string sql;
  std::optional<Lookup> lookup;
  std::optional<FieldType> type;
  bool key_figure = false;
  RulePlace place;
};

struct Rules {
  static constexpr uint64_t kUsualMaxErrors = 1000;

  bool empty() const {
    return !where && columns.empty() && checks.empty() && !sets_aside &&
           !marks_deleted && !keeps_position;
  }

  std::optional<Expression> where;
  // If there are none, the table has all fields.
  std::vector<ColumnRule> columns;
  // Each is named by its key.
  std::vector<Expression> checks;
  // A row that fails goes to the errors table. Otherwise it fails the request.
  bool sets_aside = false;
  uint64_t max_errors = kUsualMaxErrors;
  bool marks_deleted = false;
  bool keeps_position = false;
  RulePlace place;
};

// The keys that ReadRules reads.
const std::vector<std::string_view>& RuleKeys();

// Reads the rules in `section`, and ignores its other keys.
absl::StatusOr<Rules> ReadRules(const TomlTable& section);

// Reads a file with a section of rules for each DataSource.
absl::StatusOr<std::map<std::string, Rules>> ReadRulesFile(
    const std::string& path);

}  // namespace deltaq::load
