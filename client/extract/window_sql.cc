#include "client/extract/window_sql.h"

#include <algorithm>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

enum class Storage : uint8_t {
  kTemporal,
  kNumeric,
  kText,
  // In SQLite any column can hold numbers, and they sort before all text.
  kNumericOrText,
};

Storage StorageOf(const DeltaColumn& column) {
  using Kind = FieldType::Kind;
  if (!column.dialect->enforces_types()) {
    return Storage::kNumericOrText;
  }
  if (!column.declared.type) {
    const std::string& name = column.declared.declared_type;
    return name.starts_with("num") || name.starts_with("dec")
               ? Storage::kNumeric
               : Storage::kText;
  }
  const Kind kind = column.declared.type->kind;
  return kind == Kind::kDate || kind == Kind::kTimestamp ? Storage::kTemporal
         : kind == Kind::kText                           ? Storage::kText
                                                         : Storage::kNumeric;
}

// Returns the column as a number. As text, 99 would sort after 100.
std::string AsNumber(const DeltaColumn& column) {
  const std::string& field = column.expression;
  const Storage storage = StorageOf(column);
  if (storage == Storage::kText) {
    return fmt::format("CAST(NULLIF(TRIM({}), '') AS DECIMAL(38,9))", field);
  }
  const bool declared_numeric =
      column.declared.type &&
      column.declared.type->kind != FieldType::Kind::kText;
  return storage == Storage::kNumeric || declared_numeric
             ? field
             : fmt::format("CAST({} AS NUMERIC)", field);
}

std::string NearTime(const Window& window, const DeltaColumn& column) {
  const std::string& field = column.expression;
  const absl::TimeZone utc = absl::UTCTimeZone();
  const absl::TimeZone zone = window.delta().time_zone;
  const absl::Time earliest = window.earliest();
  // The values may be local or UTC, and local time may step back.
  const absl::CivilSecond least = std::min(
      absl::ToCivilSecond(earliest, utc),
      absl::ToCivilSecond(earliest, zone) - (zone == utc ? 0 : 3 * 3600));
  const auto spell = [&](const char* format, int64_t seconds_before = 0) {
    return absl::FormatTime(format,
                            absl::FromCivil(least - seconds_before, utc), utc);
  };
  const bool day = window.delta().type == GenericDelta::Type::kDay;
  const std::string digits = spell(day ? "%E4Y%m%d" : "%E4Y%m%d%H%M%S");
  std::string as_number =
      day ? fmt::format("{} >= {}", field, digits)
          : fmt::format(
                "{0} >= {1} AND ({0} < 100000000000000 OR {0} >= "
                "{1}0000000)",
                field, digits);
  // ISO text may have any offset, and sorts before the digits of its year.
  std::string as_text =
      fmt::format("{0} >= '{1}' AND ({0} >= '{2}' OR {0} LIKE '____-%')", field,
                  spell("%E4Y-%m-%d", 24 * 3600), spell("%E4Y%m%d", 24 * 3600));
  switch (StorageOf(column)) {
    case Storage::kNumeric:
      return as_number;
    case Storage::kText:
      return as_text;
    case Storage::kNumericOrText:
      return fmt::format("({} < '' AND {}) OR ({})", field, as_number, as_text);
    case Storage::kTemporal:
      break;
  }
  return fmt::format(
      "{} >= {}", field,
      column.dialect->TimestampLiteral(spell("%E4Y-%m-%d %H:%M:%S")));
}

}  // namespace

std::string NearWindow(const Window& window, const DeltaColumn& column) {
  const std::optional<std::string> after = window.after();
  if (!after) {
    return column.expression + " IS NOT NULL";
  }
  return window.delta().type == GenericDelta::Type::kNumber
             ? fmt::format("{} >= {}", AsNumber(column), *after)
             : NearTime(window, column);
}

std::string SortOrder(const GenericDelta& delta, const DeltaColumn& column) {
  return delta.type == GenericDelta::Type::kNumber ? AsNumber(column)
                                                   : column.expression;
}

bool HasEncodedTimes(const GenericDelta& delta, const DeltaColumn& column) {
  return delta.type != GenericDelta::Type::kNumber &&
         StorageOf(column) != Storage::kTemporal;
}

std::string WithoutValue(const GenericDelta& delta, const DeltaColumn& column) {
  const bool number = delta.type == GenericDelta::Type::kNumber;
  std::string_view initial;
  switch (StorageOf(column)) {
    case Storage::kTemporal:
      initial = column.dialect->has_zero_dates() ? " OR {0} = 0" : "";
      break;
    case Storage::kNumeric:
      initial = number ? "" : " OR {0} = 0";
      break;
    case Storage::kText:
      initial = number ? " OR TRIM({0}) = ''" : " OR {0} < '0001'";
      break;
    case Storage::kNumericOrText:
      // Where the column prefers numbers, '0001' would turn into one.
      initial = number ? " OR {0} = ''"
                       : " OR {0} = 0 OR ({0} >= '' AND {0} < '0001-')";
  }
  return column.expression + " IS NULL" +
         fmt::format(fmt::runtime(initial), column.expression);
}

absl::Status CheckDataIsCurrent(sql::Connection& database) {
  DQ_ASSIGN(const std::string reason,
            SourceDialect::Of(database).WhyDataMayLag(database));
  if (reason.empty()) {
    return absl::OkStatus();
  }
  return Error(Reason::kUnsupported,
               fmt::format("{}, so its rows may arrive after their window has "
                           "passed. Read from the original, or make upper "
                           "longer than the lag can be and set allow_lag = "
                           "true under [generic_delta]",
                           reason));
}

absl::Status CheckLeastValue(sql::Connection& database,
                             const Relation& relation, const Window& window,
                             const DeltaColumn& column) {
  DQ_ASSIGN(const auto least,
            database.Fetch(fmt::format(
                "SELECT MIN({}) FROM {} r WHERE NOT ({})", column.expression,
                relation.expression, WithoutValue(window.delta(), column))));
  const absl::Status status = window.CheckValue(least.at(0).at(0).value_or(""));
  return status.ok()
             ? status
             : Error(Reason::kInvalidRecord,
                     fmt::format("{}, column {}: {}", relation.name,
                                 column.declared.name, MessageOf(status)));
}

}  // namespace deltaq::extract
