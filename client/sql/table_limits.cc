#include "client/sql/table_limits.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/sql/declared_type.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

struct TableLimits {
  Product product;
  std::string_view name;
  size_t columns;
  size_t key_columns;
  // The declared size of a primary key. 0 if only its values are limited.
  size_t key_bytes;
  // The database's own columns, in lower case and between commas.
  std::string_view system_columns;
  // A name may have characters beyond U+FFFF, such as emoji.
  bool names_take_any_character;
};

// SQLite's limit on keys is that on the depth of a WHERE clause.
constexpr std::array<TableLimits, 3> kTableLimits = {{
    {Product::kSqlite, "SQLite", 2000, 999, 0, "", true},
    {Product::kPostgres, "PostgreSQL", 1600, 32, 0,
     ",tableoid,xmin,cmin,xmax,cmax,ctid,", true},
    {Product::kMariadb, "MariaDB", 1017, 32, 3072,
     ",db_row_id,db_trx_id,db_roll_ptr,", false},
}};

// MariaDB counts this much for each character of a key.
constexpr size_t kBytesPerCharacter = 4;
// A smaller share of the index would refuse everyday keys.
constexpr size_t kShortestSharedLength = 20;

absl::Status CheckColumnName(const Dialect& dialect, const TableLimits& limits,
                             const TableDef& table, const std::string& name) {
  const std::string compared = dialect.traits().case_sensitive_columns
                                   ? name
                                   : absl::AsciiStrToLower(name);
  const auto begins_four_bytes = [](unsigned char byte) {
    return byte >= 0xF0;
  };
  std::string_view problem;
  if (limits.system_columns.find("," + compared + ",") != std::string::npos) {
    problem = "keeps that name for a system column";
  } else if (!limits.names_take_any_character &&
             std::ranges::any_of(name, begins_four_bytes)) {
    problem = "takes no character beyond U+FFFF in a name";
  } else {
    return absl::OkStatus();
  }
  return Error(
      Reason::kUnsupported,
      fmt::format("table {0} cannot have the field {1}, because {2} {3}. Give "
                  "the field another name, with renamed_from = \"{1}\" in its "
                  "DataSource, or leave it out with subscribe --alter --fields",
                  table.name, name, limits.name, problem));
}

// Returns what a key column takes of MariaDB's index.
size_t IndexBytes(const Dialect& dialect, const ColumnDef& column) {
  using enum FieldType::Kind;
  const auto digit_bytes = [](size_t digits) {
    return digits / 9 * 4 + (digits % 9 + 1) / 2;
  };
  const FieldType type =
      DeclaredColumn("", dialect.TypeName(column)).type.value_or(column.type);
  switch (type.kind) {
    case kText:
    case kNumc:
      return kBytesPerCharacter * type.length;
    case kBytes:
      return 255;
    case kDecimal:
      return digit_bytes(type.length - type.scale) + digit_bytes(type.scale);
    case kDate:
      return 3;
    case kTime:
      return column.type.precision ? 6 : 3;
    default:
      return column.type.kind == kBool ? 1 : 8;
  }
}

absl::Status KeyTooLarge(const TableDef& table, std::string_view problem,
                         std::string_view way_out) {
  std::vector<std::string> keys;
  for (const ColumnDef& key : KeyColumns(table)) {
    keys.push_back(key.name);
  }
  return Error(
      Reason::kUnsupported,
      fmt::format("the key of table {} ({}) {}. {}, or load with --as "
                  "psa or cube, which have no key",
                  table.name, fmt::join(keys, ", "), problem, way_out));
}

absl::Status FitKey(const Dialect& dialect, const TableLimits& limits,
                    TableDef& table) {
  std::vector<ColumnDef*> unlimited;
  size_t all_bytes = 0;
  size_t fixed_bytes = 0;
  for (ColumnDef& column : table.columns) {
    if (!column.key) {
      continue;
    }
    const size_t bytes = IndexBytes(dialect, column);
    all_bytes += bytes;
    if (column.type.kind == FieldType::Kind::kText && column.type.length == 0) {
      unlimited.push_back(&column);
    } else {
      fixed_bytes += bytes;
    }
  }
  if (all_bytes <= limits.key_bytes) {
    return absl::OkStatus();
  }
  const size_t share = unlimited.empty() || fixed_bytes > limits.key_bytes
                           ? 0
                           : (limits.key_bytes - fixed_bytes) /
                                 kBytesPerCharacter / unlimited.size();
  if (share < kShortestSharedLength) {
    return KeyTooLarge(
        table,
        fmt::format("takes {} bytes, at {} for a character, and {} allows {}",
                    all_bytes, kBytesPerCharacter, limits.name,
                    limits.key_bytes),
        "Give the key's fields shorter types, such as text(40)");
  }
  for (ColumnDef* column : unlimited) {
    column->type.length = static_cast<uint32_t>(share);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FitToTableLimits(const Dialect& dialect, TableDef& table) {
  const auto* limits =
      std::ranges::find(kTableLimits, dialect.product(), &TableLimits::product);
  if (limits == kTableLimits.end()) {
    return absl::OkStatus();
  }
  for (const ColumnDef& column : table.columns) {
    DQ_TRY(CheckColumnName(dialect, *limits, table, column.name));
  }
  if (table.columns.size() > limits->columns) {
    return Error(
        Reason::kUnsupported,
        fmt::format(
            "table {} needs {} columns, and {} allows {}, so {} is the "
            "first too many. Choose fewer fields with subscribe --alter "
            "--fields, and load the others by a second subscription",
            table.name, table.columns.size(), limits->name, limits->columns,
            table.columns[limits->columns].name));
  }
  if (const size_t keys = KeyColumns(table).size();
      keys > limits->key_columns) {
    return KeyTooLarge(table,
                       fmt::format("has {} columns, and {} allows {}", keys,
                                   limits->name, limits->key_columns),
                       "Give the DataSource a key of fewer fields");
  }
  return limits->key_bytes == 0 ? absl::OkStatus()
                                : FitKey(dialect, *limits, table);
}

}  // namespace deltaq::sql
