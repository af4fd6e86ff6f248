#include "client/sql/dialect.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "base/check.h"
#include "base/try.h"
#include "client/sql/declared_type.h"
#include "client/sql/native_types.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq::sql {

std::string QuoteTable(const Connection& db, const TableName& name) {
  return name.schema.empty()
             ? db.Quote(name.table)
             : db.Quote(name.schema) + "." + db.Quote(name.table);
}

absl::Status Dialect::SetUpSession(Connection& /*db*/) const {
  return absl::OkStatus();
}

absl::Status Dialect::CheckConsistentRead(Connection& /*db*/) const {
  return absl::OkStatus();
}

absl::StatusOr<std::optional<StatementLimit>> Dialect::FindStatementLimit(
    Connection& /*db*/) const {
  return std::nullopt;
}

absl::Status Dialect::UseSchema(Connection& db,
                                const std::string& schema) const {
  return db.Run("SET SCHEMA " + db.Quote(schema));
}

absl::StatusOr<std::string> Dialect::CurrentSchema(Connection& /*db*/) const {
  return "";
}

absl::Status Dialect::CreateSchema(Connection& /*db*/,
                                   const std::string& /*schema*/) const {
  FailCheck(__FILE__, __LINE__, "traits().reaches_other_schemas",
            "only a dialect that reaches other schemas creates one");
}

absl::Status Dialect::LockSession(Connection& /*db*/,
                                  const std::string& /*name*/) const {
  return absl::OkStatus();
}

absl::Status Dialect::UnlockSession(Connection& /*db*/) const {
  return absl::OkStatus();
}

std::string Dialect::NameType(const FieldType& type, const TypeNames& names) {
  using enum FieldType::Kind;
  switch (type.kind) {
    case kText:
    case kNumc:
      return type.length > 0 ? fmt::format("VARCHAR({})", type.length)
                             : std::string(names.text);
    case kDecimal:
      return fmt::format("DECIMAL({},{})", type.length, type.scale);
    case kInt:
      return std::string(names.integer);
    case kFloat:
      return std::string(names.real);
    case kBool:
      return std::string(names.boolean);
    case kDate:
      return std::string(names.date);
    case kTime:
      return std::string(names.time);
    case kTimestamp:
      return std::string(names.timestamp);
    case kBytes:
      break;
  }
  return std::string(names.bytes);
}

FieldType Dialect::SumType(FieldType type) const {
  if (type.kind == FieldType::Kind::kDecimal) {
    type.length = kWidestDecimal;
  }
  return type;
}

void Dialect::AppendText(const FieldType& type, const Value& value,
                         std::string& out) const {
  if (type.kind == FieldType::Kind::kBool) {
    out += std::get<Int128>(value) != 0 ? '1' : '0';
    return;
  }
  const size_t start = out.size();
  if (type.kind != FieldType::Kind::kTimestamp) {
    FormatValue(type, value, out);
    return;
  }
  if (IsExtendedValue(type, value)) {
    const Int128 dropped =
        traits_.native_timestamps ? SeventhDigit(type, value) : 0;
    FormatValue(type, std::get<Int128>(value) - dropped, out);
    return;
  }
  FormatValue(type, value, out);
  // A fixed number of decimals makes the text sort in the order of time.
  constexpr size_t kSecondsWidth = sizeof("2026-03-01T12:30:00") - 1;
  if (!type.local) {
    out.pop_back();
  }
  if (out.size() == start + kSecondsWidth) {
    out += '.';
  }
  const size_t decimals = traits_.native_timestamps ? 6 : 7;
  out.resize(start + kSecondsWidth + 1 + decimals, '0');
  if (traits_.native_timestamps) {
    out[out.find('T', start)] = ' ';
  } else if (!type.local) {
    out += 'Z';
  }
}

absl::StatusOr<Parameter> Dialect::ToParameter(
    const ColumnDef& column, const Value& value,
    std::deque<std::string>& texts) const {
  using enum FieldType::Kind;
  const FieldType::Kind kind = column.type.kind;
  if (IsNull(value)) {
    return Parameter(Null{});
  }
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return kind == kBytes ? Parameter(Blob{*text}) : Parameter(*text);
  }
  if (kind == kFloat) {
    // SQLite would store a NaN as null.
    const double real = std::get<double>(value);
    return std::isnan(real) ? Parameter(std::string_view("NaN"))
                            : Parameter(real);
  }
  if (kind == kInt || kind == kBool) {
    return Parameter(static_cast<int64_t>(std::get<Int128>(value)));
  }
  AppendText(column.type, value, texts.emplace_back());
  return Parameter(texts.back());
}

std::string Dialect::SelectExactly(const Connection& db,
                                   const ColumnDef& column) const {
  return db.Quote(column.name);
}

std::string Dialect::Equals(const Connection& db, const ColumnDef& column,
                            std::string_view placeholder) const {
  return fmt::format("{} = {}", db.Quote(column.name), placeholder);
}

std::string Dialect::Upsert(const Connection& /*db*/, const TableDef& /*table*/,
                            std::string_view /*rows*/) const {
  FailCheck(__FILE__, __LINE__, "traits().has_upsert",
            "only a dialect with an upsert is asked for one");
}

std::string Dialect::UpsertAssignments(const Connection& db,
                                       const TableDef& table,
                                       std::string_view stored,
                                       std::string_view incoming) {
  // The clause needs an assignment even if every column is part of the key.
  const bool all_keys = std::ranges::all_of(table.columns, &ColumnDef::key);
  std::vector<std::string> assignments;
  for (const ColumnDef& column : table.columns) {
    if (column.key && !all_keys) {
      continue;
    }
    const std::string name = db.Quote(column.name);
    std::string value = fmt::format(fmt::runtime(incoming), name);
    if (column.summed) {
      value = fmt::format("COALESCE({0} + {1}, {0}, {1})",
                          fmt::format(fmt::runtime(stored), name), value);
    }
    assignments.push_back(fmt::format("{} = {}", name, value));
  }
  return fmt::to_string(fmt::join(assignments, ", "));
}

absl::StatusOr<std::vector<ResultColumn>> Dialect::QueryColumns(
    Connection& db, std::string_view query, const std::string& table) {
  DQ_ASSIGN(const auto rows, db.Fetch(WithPlaceholders(db, query), {table}));
  std::vector<ResultColumn> columns;
  columns.reserve(rows.size());
  for (const Connection::Row& row : rows) {
    columns.push_back(DeclaredColumn(*row[0], row[1].value_or("")));
  }
  return columns;
}

absl::StatusOr<TableInfo> Dialect::Inspect(Connection& db,
                                           const TableDef& table) const {
  TableInfo info;
  DQ_ASSIGN(info.columns, ListColumns(db, table.name));
  if (!info.columns.empty()) {
    DQ_TRY(InspectExisting(db, table, info));
  }
  return info;
}

absl::StatusOr<std::optional<std::string>> Dialect::LockTable(
    Connection& db, const TableName& table) const {
  DQ_TRY(db.Fetch(fmt::format("SELECT 1 FROM {} WHERE 1 = 0",
                              QuoteTable(db, table)))
             .status());
  return std::nullopt;
}

absl::StatusOr<std::string> Dialect::DescribeStorage(
    Connection& db, const TableName& table) const {
  DQ_ASSIGN(const auto columns, ListColumns(db, table));
  std::string description;
  for (const ResultColumn& column : columns) {
    description +=
        fmt::format("{} {}, ", db.Quote(column.name), column.declared_type);
  }
  return description;
}

bool Dialect::AltersValues(std::string_view /*declared_type*/) const {
  return false;
}

std::string Dialect::Declaration(const Connection& db,
                                 const ColumnDef& column) const {
  return fmt::format("{} {}{}", db.Quote(column.name), TypeName(column),
                     column.key ? " NOT NULL" : "");
}

std::string Dialect::CreateStatement(const Connection& db,
                                     const TableDef& table,
                                     bool with_mark) const {
  std::vector<std::string> parts;
  parts.reserve(table.columns.size() + 2);
  for (const ColumnDef& column : table.columns) {
    parts.push_back(Declaration(db, column));
  }
  if (const auto keys = KeyColumns(table); !keys.empty()) {
    parts.push_back(fmt::format("PRIMARY KEY ({})", ColumnList(db, keys)));
  }
  if (with_mark) {
    parts.push_back(fmt::format("CONSTRAINT {} CHECK (1 = 1)", MarkOf(table)));
  }
  return fmt::format("CREATE TABLE {} ({})", QuoteTable(db, table.name),
                     fmt::join(parts, ", "));
}

absl::Status Dialect::CreateTable(Connection& db, const TableDef& table) const {
  return db.Run(CreateStatement(db, table, true));
}

absl::Status Dialect::CreateTemporaryTable(Connection& db,
                                           const TableDef& table) const {
  std::vector<std::string> declarations;
  declarations.reserve(table.columns.size());
  for (const ColumnDef& column : table.columns) {
    declarations.push_back(Declaration(db, column));
  }
  return db.Run(fmt::format("CREATE TEMPORARY TABLE IF NOT EXISTS {} ({})",
                            QuoteTable(db, table.name),
                            fmt::join(declarations, ", ")));
}

absl::Status Dialect::MakeEmptyTemporaryTable(Connection& db,
                                              const TableDef& table) const {
  DQ_TRY(CreateTemporaryTable(db, table));
  // In PostgreSQL, deleted rows would slow every later read of the table.
  return db.Run(
      (product() == Product::kPostgres ? "TRUNCATE " : "DELETE FROM ") +
      QuoteTable(db, table.name));
}

absl::Status Dialect::DeleteAllRows(Connection& db,
                                    const TableName& table) const {
  DQ_TRY(AllowChangingRows(db, table));
  return db.Run("DELETE FROM " + QuoteTable(db, table));
}

absl::Status Dialect::AllowChangingRows(Connection& /*db*/,
                                        const TableName& /*table*/) const {
  return absl::OkStatus();
}

absl::Status Dialect::ClearColumns(
    Connection& db, const TableName& table,
    const std::vector<ColumnDef>& columns) const {
  std::vector<std::string> assignments;
  std::vector<std::string> conditions;
  for (const ColumnDef& column : columns) {
    assignments.push_back(db.Quote(column.name) + " = NULL");
    conditions.push_back(db.Quote(column.name) + " IS NOT NULL");
  }
  DQ_TRY(AllowChangingRows(db, table));
  return db.Run(fmt::format("UPDATE {} SET {} WHERE {}", QuoteTable(db, table),
                            fmt::join(assignments, ", "),
                            fmt::join(conditions, " OR ")));
}

absl::Status Dialect::RenameColumn(Connection& db, const TableName& table,
                                   const std::string& from,
                                   const std::string& to) const {
  return db.Run(fmt::format("ALTER TABLE {} RENAME COLUMN {} TO {}",
                            QuoteTable(db, table), db.Quote(from),
                            db.Quote(to)));
}

absl::Status Dialect::DropColumn(Connection& db, const TableName& table,
                                 const std::string& column) const {
  return db.Run(fmt::format("ALTER TABLE {} DROP COLUMN {}",
                            QuoteTable(db, table), db.Quote(column)));
}

absl::Status Dialect::ConvertColumn(Connection& db, const TableName& table,
                                    const ResultColumn& /*actual*/,
                                    const ColumnDef& column) const {
  return AlterColumnType(db, table, column);
}

absl::Status Dialect::ReplaceKey(Connection& /*db*/, const TableName& /*table*/,
                                 const std::vector<ColumnDef>& /*key*/) const {
  FailCheck(__FILE__, __LINE__, "!traits().needs_probe",
            "only a known database is asked to replace a key");
}

absl::Status Dialect::AddColumn(Connection& db, const TableName& table,
                                const ColumnDef& column) const {
  return db.Run(fmt::format("ALTER TABLE {} ADD {}", QuoteTable(db, table),
                            Declaration(db, column)));
}

absl::Status Dialect::AlterColumnType(Connection& db, const TableName& table,
                                      const ColumnDef& column) const {
  return db.Run(fmt::format("ALTER TABLE {} ALTER COLUMN {} SET DATA TYPE {}",
                            QuoteTable(db, table), db.Quote(column.name),
                            TypeName(column)));
}

absl::StatusOr<bool> Dialect::FitColumn(Connection& db, const TableName& table,
                                        const ResultColumn& actual,
                                        ColumnDef& column) const {
  if (!column.native_type.empty()) {
    if (HasNativeType(actual, column)) {
      return true;
    }
    // The table may be older than the type, or from a loader that ignored it.
    ColumnDef usual = column;
    usual.native_type = actual.declared_type == "text[]" ? "text[]" : "";
    const bool is_text = !usual.native_type.empty() ||
                         actual.declared_type.ends_with("text") ||
                         actual.declared_type.find("var") != std::string::npos;
    if (column.type.kind == FieldType::Kind::kText && !is_text) {
      return false;
    }
    DQ_ASSIGN(const bool fits, FitColumn(db, table, actual, usual));
    if (fits) {
      column = usual;
    }
    return fits;
  }
  const FieldType wanted = *DeclaredColumn("", TypeName(column)).type;
  const std::optional<FieldType>& has = actual.type;
  if (!has || has->kind != wanted.kind || has->scale != wanted.scale ||
      AltersValues(actual.declared_type) ||
      AltersTimes(*this, actual, column.type)) {
    return false;
  }
  // A length of 0 means that there is no limit.
  if (has->length != 0 && (wanted.length == 0 || has->length < wanted.length)) {
    DQ_TRY(AlterColumnType(db, table, column));
  }
  return true;
}

const Dialect& DialectOfOdbcName(std::string_view dbms_name) {
  if (dbms_name == "PostgreSQL") {
    return PostgresDialect();
  }
  if (dbms_name == "MariaDB" || dbms_name == "MySQL") {
    return MariadbDialect();
  }
  return UnknownDialect();
}

std::string MarkOf(const TableDef& table) {
  if (table.owner.empty()) {
    return std::string(kTableMark);
  }
  // A name has little room, so it holds the owner's FNV-1a hash. The hash is a
  // permanent format.
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : table.owner) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  }
  return fmt::format("{}_for_{:016x}", kTableMark, hash);
}

const ResultColumn* FindColumn(const Dialect& dialect,
                               const std::vector<ResultColumn>& columns,
                               std::string_view name) {
  const std::string wanted(name);
  const auto found = std::ranges::find_if(columns, [&](const auto& column) {
    return dialect.traits().case_sensitive_columns
               ? column.name == wanted
               : absl::EqualsIgnoreCase(column.name, wanted);
  });
  return found == columns.end() ? nullptr : &*found;
}

Int128 SeventhDigit(const FieldType& type, const Value& timestamp) {
  const Int128 ticks = std::get<Int128>(timestamp);
  return ticks == InfinityOf(type) || ticks == -InfinityOf(type)
             ? 0
             : (ticks % 10 + 10) % 10;
}

std::vector<ColumnDef> KeyColumns(const TableDef& table) {
  std::vector<ColumnDef> keys = table.columns;
  std::erase_if(keys, [](const ColumnDef& column) { return !column.key; });
  return keys;
}

std::string WithPlaceholders(const Connection& db, std::string_view statement) {
  std::string numbered;
  size_t count = 0;
  for (const char c : statement) {
    numbered += c == '?' ? db.Placeholder(++count) : std::string(1, c);
  }
  return numbered;
}

}  // namespace deltaq::sql
