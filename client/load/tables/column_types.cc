#include "client/load/tables/column_types.h"

#include <algorithm>
#include <array>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

using Kind = FieldType::Kind;
using sql::Dialect;

struct TypeNames {
  Kind kind;
  std::array<std::string_view, 4> by_dialect;
};

// For the types without a length.
// clang-format off
constexpr std::array<TypeNames, 8> kSqlTypes = {{
    //                  SQLite       PostgreSQL          MariaDB        others
    {Kind::kText,      {"TEXT",      "TEXT",             "LONGTEXT",    "VARCHAR(4000)"}},
    {Kind::kInt,       {"INT",       "BIGINT",           "BIGINT",      "BIGINT"}},
    {Kind::kFloat,     {"REAL",      "DOUBLE PRECISION", "DOUBLE",      "DOUBLE PRECISION"}},
    {Kind::kBool,      {"BOOLEAN",   "BOOLEAN",          "TINYINT(1)",  "SMALLINT"}},
    {Kind::kDate,      {"DATE",      "DATE",             "DATE",        "DATE"}},
    {Kind::kTime,      {"TIME",      "TIME",             "TIME",        "VARCHAR(8)"}},
    {Kind::kTimestamp, {"TIMESTAMP", "TIMESTAMPTZ",      "DATETIME(6)", "VARCHAR(28)"}},
    {Kind::kBytes,     {"BLOB",      "BYTEA",            "LONGBLOB",    "VARBINARY(4000)"}},
}};
// clang-format on

// MariaDB needs a length on a key, and limits the lengths in a row.
constexpr uint32_t kMariadbLength = 255;

// "2026-03-01T12:30:00".
constexpr size_t kSecondsWidth = 19;

void SpellTimestamp(Dialect dialect, const Value& value, std::string& out) {
  const size_t start = out.size();
  FormatValue({.kind = Kind::kTimestamp}, value, out);
  out.pop_back();
  if (out.size() == start + kSecondsWidth) {
    out += '.';
  }
  // A fixed width lets text sort as time does.
  const bool native = KeepsMicroseconds(dialect);
  out.resize(start + kSecondsWidth + 1 + (native ? 6 : 7), '0');
  if (native) {
    out[out.find('T', start)] = ' ';
  } else {
    out += 'Z';
  }
}

// Both operands are exact, so the quotient is the nearest double.
sql::Parameter AsSqliteNumber(const FieldType& type, Int128 units) {
  int64_t power = 1;
  for (int i = 0; i < type.scale; ++i) {
    power *= 10;
  }
  if (units % power == 0) {
    return static_cast<int64_t>(units / power);
  }
  return static_cast<double>(units) / static_cast<double>(power);
}

}  // namespace

std::string SqlType(Dialect dialect, const TableColumn& column) {
  FieldType type = column.type;
  if (type.kind == Kind::kDecimal) {
    return dialect == Dialect::kSqlite && type.length > kSqliteDigits
               ? "TEXT"
               : fmt::format("DECIMAL({},{})", type.length, type.scale);
  }
  if (type.kind == Kind::kNumc) {
    type.kind = Kind::kText;
  }
  if (dialect == Dialect::kMariadb) {
    if (column.key && type.kind == Kind::kBytes) {
      return fmt::format("VARBINARY({})", kMariadbLength);
    }
    if (column.key && type.length == 0) {
      type.length = kMariadbLength;
    } else if (!column.key && type.length > kMariadbLength) {
      type.length = 0;
    }
  }
  if (type.kind == Kind::kText && type.length > 0) {
    return fmt::format("VARCHAR({})", type.length);
  }
  return std::string(std::ranges::find(kSqlTypes, type.kind, &TypeNames::kind)
                         ->by_dialect[static_cast<size_t>(dialect)]);
}

void Spell(Dialect dialect, const FieldType& type, const Value& value,
           std::string& out) {
  if (type.kind == Kind::kTimestamp) {
    SpellTimestamp(dialect, value, out);
  } else if (type.kind == Kind::kBool) {
    out += std::get<Int128>(value) != 0 ? '1' : '0';
  } else {
    FormatValue(type, value, out);
  }
}

// The database's own text passes through ODBC drivers untouched.
std::string SelectExactly(const sql::Connection& db,
                          const TableColumn& column) {
  std::string name = db.Quote(column.name);
  if (!KeepsMicroseconds(db.dialect()) || column.type.kind == Kind::kBytes) {
    return name;
  }
  return fmt::format("CAST({} AS {})", name,
                     db.dialect() == Dialect::kPostgres ? "TEXT" : "CHAR");
}

std::string CanonicalValue(const FieldType& type, const Value& value) {
  // Not every database keeps the sign of a zero.
  return FormatValue(type, value == Value(0.0) ? Value(0.0) : value);
}

std::string CanonicalCell(const FieldType& type, std::string_view cell) {
  if (type.kind == Kind::kText || type.kind == Kind::kNumc) {
    return std::string(cell);
  }
  std::string buffer;
  const absl::StatusOr<Value> value = ParseValue(type, cell, buffer);
  return value.ok() ? CanonicalValue(type, *value) : std::string(cell);
}

absl::Status BoundValues::Add(const TableColumn& column, const Value& value) {
  // Even in strict mode, MariaDB would cut off trailing spaces.
  const auto* text = std::get_if<std::string_view>(&value);
  if (dialect_ == Dialect::kMariadb && column.key && column.type.length == 0 &&
      text != nullptr && text->size() > kMariadbLength) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("the key column {} holds {} bytes in MariaDB, but "
                             "a value has {}",
                             column.name, kMariadbLength, text->size()));
  }
  parameters_.push_back(ParameterFor(column.type, value));
  return absl::OkStatus();
}

absl::Status BoundValues::AddRecord(const std::vector<TableColumn>& columns,
                                    const RecordBatch& records, size_t record,
                                    const Origin& origin) {
  for (const TableColumn& column : columns) {
    DQ_TRY(Add(column, ValueFor(column, records, record, origin)));
  }
  return absl::OkStatus();
}

sql::Parameter BoundValues::ParameterFor(const FieldType& type,
                                         const Value& value) {
  if (IsNull(value)) {
    return Null{};
  }
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return type.kind == Kind::kBytes ? sql::Parameter(sql::Blob{*text}) : *text;
  }
  if (dialect_ != Dialect::kPostgres) {
    if (type.kind == Kind::kFloat) {
      return std::get<double>(value);
    }
    if (type.kind == Kind::kInt || type.kind == Kind::kBool) {
      return static_cast<int64_t>(std::get<Int128>(value));
    }
  }
  if (dialect_ == Dialect::kSqlite && type.kind == Kind::kDecimal &&
      type.length <= kSqliteDigits) {
    return AsSqliteNumber(type, std::get<Int128>(value));
  }
  Spell(dialect_, type, value, spelled_.emplace_back());
  return spelled_.back();
}

}  // namespace deltaq::load
