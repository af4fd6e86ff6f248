#include "client/sql/value_checks.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/try.h"
#include "client/sql/declared_type.h"
#include "client/sql/native_types.h"
#include "deltaq/batch.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq::sql {
namespace {

// 24 November 4714 BC, in days since 1970.
constexpr int64_t kFirstPostgresDay = -2'440'588;
// 31 December 5874897.
constexpr int64_t kLastPostgresDay = 2'145'042'905;

absl::Status NativeTypeRefusal(const ColumnDef& column,
                               std::string_view problem) {
  return Error(Reason::kUnsupported,
               fmt::format("field {} has the native type {}, which {}. Change "
                           "or remove the field's native_type, "
                           "apply the definition, and load again",
                           column.name, column.native_type, problem));
}

absl::Status NativeTypeLacks(const ColumnDef& column, const Value& value) {
  return NativeTypeRefusal(
      column, "cannot hold " + Quoted(FormatValue(column.type, value)));
}

// Returns the double that the shortest spelling of the nearest float denotes.
double ThroughSinglePrecision(double value) {
  const std::string shortest = fmt::to_string(static_cast<float>(value));
  std::from_chars(shortest.data(), shortest.data() + shortest.size(), value);
  return value;
}

// REQUIRES: IsExtendedValue(type, value).
bool HoldsExtendedValue(Product product, const FieldType& type,
                        const Value& value) {
  const auto* number = std::get_if<Int128>(&value);
  if (product != Product::kPostgres || number == nullptr) {
    return product == Product::kPostgres || product == Product::kSqlite;
  }
  const Int128 day = type.kind == Kind::kDate ? 1 : kTicksPerDay;
  return *number == InfinityOf(type) || *number == -InfinityOf(type) ||
         Bounds{kFirstPostgresDay * day, kLastPostgresDay * day}.Hold(*number);
}

// A set spells its members once each, in the order of its labels.
bool IsSpelledFromLabels(const std::vector<std::string>& labels, bool is_set,
                         std::string_view text) {
  if (!is_set) {
    return std::ranges::find(labels, text) != labels.end();
  }
  auto next = labels.begin();
  for (const absl::string_view member :
       absl::StrSplit(absl::string_view(text.data(), text.size()), ',')) {
    next = std::find(next, labels.end(), member);
    if (next == labels.end()) {
      return text.empty();
    }
    ++next;
  }
  return true;
}

using Texts = std::span<const std::string_view>;

// These two return what the native type makes of each text.
absl::StatusOr<Connection::Row> CastInPostgres(Connection& db,
                                               const ColumnDef& column,
                                               Texts texts) {
  std::vector<std::string> elements;
  for (const std::string_view text : texts) {
    elements.push_back(absl::StrReplaceAll({text.data(), text.size()},
                                           {{"\\", "\\\\"}, {"\"", "\\\""}}));
  }
  const std::string array =
      fmt::format("{{\"{}\"}}", fmt::join(elements, "\",\""));
  DQ_ASSIGN(auto rows,
            db.Fetch(fmt::format("SELECT format('%s', CAST(v AS {})) FROM "
                                 "unnest(CAST({} AS text[])) "
                                 "WITH ORDINALITY u(v, n) ORDER BY n",
                                 column.native_type, db.Placeholder(1)),
                     {std::string_view(array)}));
  Connection::Row cells;
  for (Connection::Row& row : rows) {
    cells.push_back(std::move(row[0]));
  }
  return cells;
}

absl::StatusOr<Connection::Row> CastInMariadb(Connection& db,
                                              const ColumnDef& column,
                                              Texts texts) {
  // A CHAR column drops the spaces at a text's end, but a cast keeps them.
  const std::vector<std::string> casts(
      texts.size(),
      fmt::format("RTRIM(CAST(CAST(? AS {}) AS CHAR))", column.native_type));
  DQ_ASSIGN(auto rows,
            db.Fetch(fmt::format("SELECT {}", fmt::join(casts, ", ")),
                     {texts.begin(), texts.end()}));
  return std::move(rows.at(0));
}

absl::Status CheckInDatabase(Connection& db, const ColumnDef& column,
                             Texts texts) {
  const bool postgres = db.dialect().product() == Product::kPostgres;
  const size_t most = postgres ? 10'000 : 500;
  for (size_t first = 0; first < texts.size(); first += most) {
    const Texts part =
        texts.subspan(first, std::min(most, texts.size() - first));
    const auto stored =
        (postgres ? CastInPostgres : CastInMariadb)(db, column, part);
    if (IsTemporary(stored.status())) {
      return stored.status();
    }
    if (!stored.ok()) {
      return NativeTypeRefusal(column, fmt::format("refuses a value ({})",
                                                   MessageOf(stored.status())));
    }
    for (size_t i = 0; i < part.size(); ++i) {
      const std::optional<std::string>& cell = stored->at(i);
      if (!cell) {
        return NativeTypeLacks(column, part[i]);
      }
      if (const std::string text = NativeText(column.native_type, *cell);
          text != part[i]) {
        return NativeTypeRefusal(
            column, fmt::format("would change {} to {}", Quoted(part[i]),
                                Quoted(text)));
      }
    }
  }
  return absl::OkStatus();
}

// Whether the text is ASCII without a NUL, and so the same in every encoding.
bool IsPlainAscii(std::string_view text) {
  // Without an early exit, the compiler tests many bytes at once.
  unsigned char high_bits = 0;
  for (const unsigned char byte : text) {
    high_bits |= byte | static_cast<unsigned char>(byte - 1);
  }
  return high_bits < 0x80;
}

bool IsCanonicalUuid(std::string_view text) {
  constexpr std::string_view kShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  return std::ranges::equal(text, kShape, [](char c, char shape) {
    return shape == '-' ? c == '-'
                        : (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
  });
}

// Returns the distinct values, except those that the column's native type keeps
// for certain. That spares the most common types a question to the database.
std::vector<std::string_view> TextsInDoubt(const Dialect& dialect,
                                           const ColumnDef& column,
                                           const Column& values) {
  const TypeParts type(column.native_type);
  const std::string name =
      dialect.product() == Product::kPostgres ? type.name() : "";
  const bool is_uuid = name == "uuid";
  const bool is_padded = name == "character";
  const bool is_varying = name == "character varying" || name == "text";
  const size_t length = type.NumberOr(0, is_padded ? 1 : INT_MAX);
  const auto is_kept = [&](std::string_view text) {
    if (is_uuid) {
      return IsCanonicalUuid(text);
    }
    return (is_padded ? text.size() == length
                      : is_varying && text.size() <= length) &&
           IsPlainAscii(text);
  };
  std::vector<std::string_view> texts;
  absl::flat_hash_set<std::string_view> seen;
  for (size_t record = 0; record < values.size(); ++record) {
    const std::string_view text = values.text(record);
    if (!values.is_null(record) && !is_kept(text) && seen.insert(text).second) {
      texts.push_back(text);
    }
  }
  return texts;
}

absl::Status CheckNativeTexts(Connection& db, const ColumnDef& column,
                              const Column& values) {
  const std::vector<std::string_view> distinct =
      TextsInDoubt(db.dialect(), column, values);
  const std::vector<std::string> labels = LabelsOf(column.native_type);
  if (labels.empty()) {
    return CheckInDatabase(db, column, distinct);
  }
  for (const std::string_view text : distinct) {
    if (!IsSpelledFromLabels(labels, column.native_type.starts_with("set("),
                             text)) {
      return NativeTypeLacks(column, text);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckConversion(Connection& db, const TableName& table,
                             const ColumnDef& column) {
  if (column.native_type.empty()) {
    return absl::OkStatus();
  }
  // A check may need the connection, so the values are fetched in pages.
  constexpr size_t kPageSize = 10'000;
  const bool postgres = db.dialect().product() == Product::kPostgres;
  const std::string name = db.Quote(column.name);
  const std::string text =
      postgres
          ? PostgresText(name) + R"( COLLATE "C")"
          : fmt::format("CAST({} AS CHAR) COLLATE utf8mb4_nopad_bin", name);
  const auto schema = std::make_shared<const Schema>(
      std::vector<Field>{{column.name, column.type}});
  std::optional<std::string> last;
  do {
    DQ_ASSIGN(
        const auto rows,
        db.Fetch(fmt::format("SELECT DISTINCT v FROM (SELECT {} AS v FROM {}) "
                             "t WHERE v {} {} ORDER BY v LIMIT {}",
                             text, QuoteTable(db, table),
                             last ? ">" : ">=", db.Placeholder(1), kPageSize),
                 {last ? std::string_view(*last) : ""}));
    RecordBatch page(schema);
    for (const Connection::Row& row : rows) {
      const std::string cell =
          column.type.kind == Kind::kText
              ? NativeText(column.native_type, row[0].value_or(""))
              : row[0].value_or("");
      std::string buffer;
      // Only a number or a time can be unreadable, and the database refuses to
      // convert one that does not fit.
      const std::array<Value, 1> values = {
          ParseValue(column.type, cell, buffer).value_or(Value())};
      page.Add(RecordMode::kAfter, values);
    }
    DQ_TRY(CheckValues(db, column, page.column(0)));
    last = rows.size() == kPageSize ? rows.back()[0] : std::nullopt;
  } while (last);
  return absl::OkStatus();
}

bool ChecksInDatabase(const Dialect& dialect, const ColumnDef& column,
                      const Column& values) {
  return column.type.kind == Kind::kText && !column.native_type.empty() &&
         LabelsOf(column.native_type).empty() &&
         !TextsInDoubt(dialect, column, values).empty();
}

absl::Status CheckValues(Connection& db, const ColumnDef& column,
                         const Column& values) {
  const FieldType& type = column.type;
  const bool native = !column.native_type.empty();
  if (!native && !type.extended) {
    return absl::OkStatus();
  }
  if (type.kind == Kind::kText) {
    return CheckNativeTexts(db, column, values);
  }
  std::optional<Bounds> bounds = IntegerBounds(TypeParts(column.native_type));
  if (TypeParts(column.native_type).name() == "timestamp") {
    // This is MariaDB's, which ends in January 2038.
    bounds = {kTicksPerSecond, (Int128{INT32_MAX} + 1) * kTicksPerSecond - 1};
  }
  const bool is_year = column.native_type.starts_with("year");
  const bool is_plain_number = bounds && type.kind == Kind::kInt;
  for (size_t record = 0; record < values.size(); ++record) {
    if (is_plain_number && bounds->Hold(values.number(record))) {
      continue;
    }
    const Value value = values.at(record);
    if (IsExtendedValue(type, value) &&
        !HoldsExtendedValue(db.dialect().product(), type, value)) {
      return Error(
          Reason::kUnsupported,
          fmt::format("field {} has the value {}, which this database cannot "
                      "hold as {}. Change the field's "
                      "type to text, apply the definition, and load again",
                      column.name, FormatValue(type, value),
                      db.dialect().TypeName(column)));
    }
    const auto* number = std::get_if<Int128>(&value);
    const auto* real = std::get_if<double>(&value);
    const bool is_zero_year = is_year && value == Value(Int128{0});
    const bool overflows =
        bounds && number != nullptr && !bounds->Hold(*number) && !is_zero_year;
    const bool is_rounded = native && real != nullptr && !std::isnan(*real) &&
                            ThroughSinglePrecision(*real) != *real;
    if (overflows || is_rounded) {
      return NativeTypeLacks(column, value);
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq::sql
