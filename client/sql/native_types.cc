#include "client/sql/native_types.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/sql/declared_type.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq::sql {
namespace {

constexpr std::string_view kPostgresPrefix = "postgresql:";
constexpr std::string_view kMariadbPrefix = "mariadb:";

// The places of a second that both products keep at most.
constexpr int kMostNativePlaces = 6;

std::string_view NativePrefix(const Dialect& dialect) {
  return dialect.product() == Product::kPostgres  ? kPostgresPrefix
         : dialect.product() == Product::kMariadb ? kMariadbPrefix
                                                  : "";
}

bool IsAmong(std::string_view name,
             std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool IsLocalTimestamp(std::string_view name) {
  return name == "datetime" || name == "timestamp without time zone";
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

// Selects the spelling of the type that the parameter names, and whether it is
// an enum. The catalog leaves out the schema of a type on the search path, and
// an extension's type may lie in another schema than in the source.
constexpr std::string_view kFindPostgresType = R"(
  SELECT spelled, CAST(CAST(typtype AS text) = 'e' AS text) FROM (
    SELECT format_type(t.oid, NULL) AS spelled, t.typtype,
      quote_ident(n.nspname) || '.' AS prefix
    FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
    WHERE t.typisdefined AND t.typtype <> 'p' OFFSET 0) types,
    (SELECT CAST(? AS text) AS name) wanted
  WHERE name IN (spelled, prefix || spelled, 'public.' || spelled)
    OR spelled = 'public.' || name
  ORDER BY name NOT IN (spelled, prefix || spelled) LIMIT 1)";

// Takes a type's name apart. Brackets between quotes belong to the name.
TypeParts PostgresTypeParts(std::string_view name) {
  const size_t last_quote = name.rfind('"');
  const size_t start =
      last_quote == std::string_view::npos ? 0 : last_quote + 1;
  const std::string_view rest = name.substr(start);
  TypeParts type(rest);
  // The catalog knows no "interval day to second" or "geometry(Point,4326)".
  // Without such limits, a type holds the same values and more.
  if (name.starts_with("interval ") ||
      type.head.find('(') != std::string::npos) {
    type = TypeParts(std::string(rest.substr(0, rest.find_first_of(" ("))) +
                     (name.ends_with("[]") ? "[]" : ""));
  }
  type.head.insert(0, name.substr(0, start));
  return type;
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

}  // namespace

std::string NativeTypeName(const Dialect& dialect, std::string_view declared) {
  const std::string_view prefix = NativePrefix(dialect);
  return prefix.empty() ? "" : fmt::format("{}{}", prefix, declared);
}

absl::StatusOr<std::string> NativeTypes::Resolve(const ColumnDef& column,
                                                 std::string_view native_type) {
  const std::string_view prefix = NativePrefix(db_.dialect());
  if (prefix.empty() || !native_type.starts_with(prefix)) {
    return "";
  }
  native_type.remove_prefix(prefix.size());
  return prefix == kPostgresPrefix
             ? ResolveInPostgres(column, native_type)
             : ResolveMariadbType(db_, column, native_type);
}

// Only a name that PostgreSQL's catalog spells, and numbers, reach the result.
absl::StatusOr<std::string> NativeTypes::ResolveInPostgres(
    const ColumnDef& column, std::string_view name) {
  const bool is_text = column.type.kind == Kind::kText;
  if (!is_text &&
      !SuitsField(Product::kPostgres, TypeParts(name), column.type)) {
    return "";
  }
  const TypeParts type = PostgresTypeParts(name);
  const std::string wanted = type.name();
  if (!found_.contains(wanted)) {
    DQ_ASSIGN(auto rows, db_.Fetch(WithPlaceholders(db_, kFindPostgresType),
                                   {std::string_view(wanted)}));
    found_.emplace(wanted, std::move(rows));
  }
  const std::vector<Connection::Row>& found = found_.at(wanted);
  if (found.empty()) {
    return name.ends_with("[]") && !column.key ? "text[]" : "";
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
