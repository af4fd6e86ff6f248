#include "client/sql/native_types.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/try.h"
#include "client/sql/declared_type.h"
#include "deltaq/batch.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq::sql {
namespace {

constexpr std::string_view kPostgresPrefix = "postgresql:";
constexpr std::string_view kMariadbPrefix = "mariadb:";

// The places of a second that both products keep at most.
constexpr int kMostNativePlaces = 6;

// 24 November 4714 BC, in days since 1970.
constexpr int64_t kFirstPostgresDay = -2'440'588;
// 31 December 5874897.
constexpr int64_t kLastPostgresDay = 2'145'042'905;

std::string_view NativePrefix(const Dialect& dialect) {
  return dialect.product() == Product::kPostgres  ? kPostgresPrefix
         : dialect.product() == Product::kMariadb ? kMariadbPrefix
                                                  : "";
}

bool IsAmong(std::string_view name,
             std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// A type's name taken apart: "timestamp", {3} and " with time zone".
struct TypeParts {
  // Brackets that hold anything but numbers stay in `head`.
  explicit TypeParts(std::string_view type) : head(type) {
    const size_t open = type.find('(');
    const size_t close = type.find(')', open);
    if (close == std::string_view::npos) {
      return;
    }
    for (const absl::string_view part : absl::StrSplit(
             absl::string_view(type.data() + open + 1, close - open - 1),
             ',')) {
      const auto [end, error] =
          std::from_chars(part.begin(), part.end(), numbers.emplace_back());
      if (error != std::errc() || end != part.end()) {
        numbers.clear();
        return;
      }
    }
    head = type.substr(0, open);
    tail = type.substr(close + 1);
  }

  std::string name() const { return head + tail; }
  int NumberOr(size_t index, int absent) const {
    return index < numbers.size() ? numbers[index] : absent;
  }
  std::string Brackets() const {
    return numbers.empty() ? "" : fmt::format("({})", fmt::join(numbers, ","));
  }

  std::string head;
  std::vector<int> numbers;
  std::string tail;
};

bool IsLocalTimestamp(std::string_view name) {
  return name == "datetime" || name == "timestamp without time zone";
}

// Returns nullopt unless the type holds whole numbers.
std::optional<Bounds> IntegerBounds(const TypeParts& type) {
  constexpr std::array<std::pair<std::string_view, int>, 6> kBits = {
      {{"tinyint", 8},
       {"smallint", 16},
       {"mediumint", 24},
       {"int", 32},
       {"integer", 32},
       {"bigint", 64}}};
  const std::string name = type.name();
  for (const auto& [word, bits] : kBits) {
    const Int128 count = Int128{1} << bits;
    if (name == word) {
      return Bounds{-count / 2, count / 2 - 1};
    }
    if (name == fmt::format("{} unsigned", word)) {
      return Bounds{0, count - 1};
    }
  }
  if (const int bits = type.NumberOr(0, 1);
      name == "bit" && bits >= 1 && bits <= 64) {
    return Bounds{0, (Int128{1} << bits) - 1};
  }
  return name == "year" ? std::optional(Bounds{1901, 2155}) : std::nullopt;
}

// Whether a column of the type can take a field that is not text. It need not
// hold every int or float, because CheckValues looks at those.
bool SuitsField(Product product, const TypeParts& type,
                const FieldType& field) {
  const std::string name = type.name();
  const bool mariadb = product == Product::kMariadb;
  const auto has_places = [&] {
    const int places = field.precision.value_or(
        field.kind == Kind::kTime ? 0 : kMostNativePlaces);
    return type.NumberOr(0, mariadb ? 0 : kMostNativePlaces) >=
           std::min(places, kMostNativePlaces);
  };
  switch (field.kind) {
    case Kind::kInt:
      return IntegerBounds(type) && (mariadb || name != "bit");
    case Kind::kBool:
      return mariadb && name == "bit";
    case Kind::kDecimal:
      if (name == "bigint unsigned") {
        return field.scale == 0;
      }
      return IsAmong(name, {"numeric", "decimal"}) &&
             (type.numbers.empty()
                  ? !mariadb
                  : type.NumberOr(1, 0) >= field.scale &&
                        int64_t{type.numbers[0]} - type.NumberOr(1, 0) >=
                            field.length - field.scale);
    case Kind::kFloat:
      return IsAmong(name, {"real", "float"}) && type.numbers.empty();
    case Kind::kTime:
      return IsAmong(name, {"time", "time without time zone"}) && has_places();
    case Kind::kTimestamp:
      return (field.local
                  ? IsLocalTimestamp(name)
                  : IsAmong(name, {"timestamp", "timestamp with time zone"})) &&
             has_places();
    default:
      return false;
  }
}

// Only a name that PostgreSQL's catalog spells, and numbers, reach the result.
absl::StatusOr<std::string> ResolvePostgresType(Connection& db,
                                                const ColumnDef& column,
                                                std::string_view name) {
  TypeParts type(name);
  const bool is_text = column.type.kind == Kind::kText;
  if (!is_text && !SuitsField(Product::kPostgres, type, column.type)) {
    return "";
  }
  const bool is_array = name.ends_with("[]");
  // The catalog knows no "interval day to second" or "geometry(Point,4326)".
  // Without such limits, a type holds the same values and more.
  if (name.starts_with("interval ") ||
      (type.head.find('(') != std::string::npos && !name.starts_with('"'))) {
    type = TypeParts(std::string(name.substr(0, name.find_first_of(" ("))) +
                     (is_array ? "[]" : ""));
  }
  const std::string wanted = type.name();
  DQ_ASSIGN(
      const auto found,
      db.Fetch(WithPlaceholders(
                   db,
                   "SELECT format_type(t.oid, NULL), CAST(CAST(t.typtype AS "
                   "text) = 'e' AS text) FROM pg_type t, "
                   "(SELECT CAST(? AS text) AS name) wanted WHERE "
                   "t.typisdefined AND t.typtype <> 'p' AND "
                   "(format_type(t.oid, NULL) IN (wanted.name, 'public.' || "
                   "wanted.name) OR "
                   "'public.' || format_type(t.oid, NULL) = wanted.name) "
                   "ORDER BY format_type(t.oid, NULL) <> wanted.name LIMIT 1"),
               {std::string_view(wanted)}));
  if (found.empty()) {
    return is_array && !column.key ? "text[]" : "";
  }
  // Two keys must be equal only if their texts are. 1.0 and 1.00 are not so.
  const bool can_be_key =
      found[0][1] == "true" ||
      IsAmong(wanted,
              {"uuid", "inet", "cidr", "macaddr", "macaddr8", "bit",
               "bit varying", "character", "date", "time without time zone",
               "timestamp without time zone", "timestamp with time zone"});
  std::string resolved = found[0][0].value_or("");
  if ((is_text && column.key && !can_be_key) ||
      !resolved.ends_with(type.tail)) {
    return "";
  }
  return resolved.insert(resolved.size() - type.tail.size(), type.Brackets());
}

// Returns the labels of "enum('a','b')" or "set('a','b')". Returns none for
// other text, and for labels that a statement or MariaDB's catalog may misread.
std::vector<std::string> LabelsOf(std::string_view type) {
  const auto is_unsafe = [](unsigned char c) {
    return c < ' ' || c == '\\' || c == '?' || c == '{' || c >= 0xF0;
  };
  if ((!type.starts_with("enum(") && !type.starts_with("set(")) ||
      std::ranges::any_of(type, is_unsafe)) {
    return {};
  }
  std::vector<std::string> labels;
  std::string_view rest = type.substr(type.find('(') + 1);
  while (rest.starts_with('\'')) {
    size_t end = rest.find('\'', 1);
    while (end != std::string_view::npos &&
           rest.substr(end).starts_with("''")) {
      end = rest.find('\'', end + 2);
    }
    if (end == std::string_view::npos || rest[end - 1] == ' ') {
      break;
    }
    labels.push_back(absl::StrReplaceAll(std::string(rest.substr(1, end - 1)),
                                         {{"''", "'"}}));
    rest.remove_prefix(end + 1);
    if (rest == ")") {
      return labels;
    }
    rest = rest.starts_with(',') ? rest.substr(1) : "";
  }
  return {};
}

// MariaDB has no catalog of types, so only names from a list pass.
absl::StatusOr<std::string> ResolveMariadbType(Connection& db,
                                               const ColumnDef& column,
                                               std::string_view name) {
  const TypeParts type(name);
  // A bracket in the wrong place would split a word.
  if (!type.tail.empty() && type.tail != " unsigned") {
    return "";
  }
  const std::string spelled = type.head + type.Brackets() + type.tail;
  if (column.type.kind != Kind::kText) {
    // A TIMESTAMP in a key may set itself at every update.
    const bool suits = SuitsField(Product::kMariadb, type, column.type) &&
                       !IsAmong(type.name(), {"real", "numeric", "integer"}) &&
                       !type.name().ends_with(" zone") &&
                       !(column.key && type.name() == "timestamp");
    return suits ? spelled : "";
  }
  if (!LabelsOf(name).empty()) {
    return std::string(name);
  }
  if (!IsAmong(type.name(),
               {"uuid", "inet4", "inet6", "time", "decimal", "char"})) {
    return "";
  }
  // MySQL and older versions lack some of them.
  const absl::Status known =
      db.Fetch(fmt::format("SELECT CAST(NULL AS {})", spelled)).status();
  if (IsConnectionLost(known)) {
    return known;
  }
  return known.ok() ? spelled : "";
}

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
    if (IsBusy(stored.status()) || IsConnectionLost(stored.status())) {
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

absl::Status CheckNativeTexts(Connection& db, const ColumnDef& column,
                              const Column& values) {
  std::set<std::string_view> distinct;
  for (size_t record = 0; record < values.size(); ++record) {
    if (!values.is_null(record)) {
      distinct.insert(values.text(record));
    }
  }
  if (ChecksInDatabase(column)) {
    return CheckInDatabase(db, column,
                           std::vector(distinct.begin(), distinct.end()));
  }
  const std::vector<std::string> labels = LabelsOf(column.native_type);
  for (const std::string_view text : distinct) {
    if (!IsSpelledFromLabels(labels, column.native_type.starts_with("set("),
                             text)) {
      return NativeTypeLacks(column, text);
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string NativeTypeName(const Dialect& dialect, std::string_view declared) {
  const std::string_view prefix = NativePrefix(dialect);
  return prefix.empty() ? "" : fmt::format("{}{}", prefix, declared);
}

absl::StatusOr<std::string> ResolveNativeType(Connection& db,
                                              const ColumnDef& column,
                                              std::string_view native_type) {
  const std::string_view prefix = NativePrefix(db.dialect());
  if (prefix.empty() || !native_type.starts_with(prefix)) {
    return "";
  }
  native_type.remove_prefix(prefix.size());
  return prefix == kPostgresPrefix
             ? ResolvePostgresType(db, column, native_type)
             : ResolveMariadbType(db, column, native_type);
}

bool HasNativeType(const ResultColumn& actual, const ColumnDef& column) {
  const std::string wanted = absl::AsciiStrToLower(column.native_type);
  const TypeParts has(actual.declared_type);
  const TypeParts parts(wanted);
  if (has.name() != parts.name()) {
    return false;
  }
  // The number behind a MariaDB integer is only a width for display.
  if (IntegerBounds(parts) && parts.name() != "bit") {
    return true;
  }
  // A catalog adds or drops the numbers that are the default.
  const int absent = IsAmong(parts.name(), {"bit", "char", "character"}) ? 1
                     : IsAmong(parts.name(), {"time", "datetime", "timestamp"})
                         ? 0
                     : parts.name() == "decimal" ? 10
                                                 : -1;
  return has.NumberOr(0, absent) == parts.NumberOr(0, absent) &&
         has.NumberOr(1, 0) == parts.NumberOr(1, 0);
}

bool AltersTimes(const Dialect& dialect, const ResultColumn& actual,
                 const FieldType& type) {
  return dialect.traits().native_timestamps &&
         (type.local || (type.kind == Kind::kTime && type.precision)) &&
         !SuitsField(dialect.product(), TypeParts(actual.declared_type), type);
}

absl::Status CheckConversion(Connection& db, const std::string& table,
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
                             text, db.Quote(table),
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

bool ChecksInDatabase(const ColumnDef& column) {
  return column.type.kind == Kind::kText && !column.native_type.empty() &&
         LabelsOf(column.native_type).empty();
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
  for (size_t record = 0; record < values.size(); ++record) {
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
    if ((bounds && number != nullptr && !bounds->Hold(*number) &&
         !(is_year && *number == 0)) ||
        (native && real != nullptr && !std::isnan(*real) &&
         ThroughSinglePrecision(*real) != *real)) {
      return NativeTypeLacks(column, value);
    }
  }
  return absl::OkStatus();
}

std::string NativeText(std::string_view native_type, std::string_view text) {
  for (const std::string_view prefix : {kPostgresPrefix, kMariadbPrefix}) {
    native_type.remove_prefix(native_type.starts_with(prefix) ? prefix.size()
                                                              : 0);
  }
  std::optional<FieldType> type = DeclaredColumn("", native_type).type;
  if (!type || (type->kind != Kind::kTime && type->kind != Kind::kTimestamp &&
                type->kind != Kind::kFloat)) {
    return std::string(text);
  }
  if (type->kind != Kind::kFloat) {
    type->precision = kMostNativePlaces;
  }
  type->extended = type->kind != Kind::kTime;
  type->local = IsLocalTimestamp(TypeParts(native_type).name());
  std::string buffer;
  const absl::StatusOr<Value> value = ParseValue(*type, text, buffer);
  return value.ok() ? FormatValue(*type, *value) : std::string(text);
}

std::string NativeCell(const ColumnDef& column, std::string_view cell) {
  if (column.type.kind == Kind::kText) {
    return NativeText(column.native_type, cell);
  }
  // MariaDB's FLOAT is selected as a double.
  double wide = 0;
  if (column.native_type == "float" &&
      std::from_chars(cell.begin(), cell.end(), wide).ec == std::errc()) {
    return fmt::to_string(static_cast<float>(wide));
  }
  return std::string(cell);
}

std::string PostgresText(std::string_view value) {
  // IS NULL would also be true of a composite whose members are all null.
  return fmt::format("CASE num_nulls({0}) WHEN 0 THEN format('%s', {0}) END",
                     value);
}

}  // namespace deltaq::sql
