#include "base/try.h"
#include "client/extract/row_copy.h"
#include "client/extract/run.h"
#include "client/extract/window_sql.h"
#include "client/sql/dialect.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

// In PostgreSQL this is the start of the transaction, which precedes its view
// of the data.
absl::StatusOr<absl::Time> DatabaseTime(sql::Connection& database,
                                        absl::TimeZone local) {
  const sql::DialectTraits& traits = database.dialect().traits();
  DQ_ASSIGN(const auto rows, database.Fetch(traits.current_time_query));
  DQ_ASSIGN(const std::optional<text::Moment> now,
            text::ReadMoment(rows.at(0).at(0).value_or(""), {}));
  if (!now) {
    return Error(Reason::kUnsupported, "the database does not tell its time");
  }
  return now->In(traits.session_in_utc ? absl::UTCTimeZone() : local);
}

// Values such as 1772355600 or 01.03.2026 sort before every window, so no run
// would ever read them and notice.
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

// What follows the relation in the statement. It also counts the rows that no
// window can select.
absl::StatusOr<std::string> WindowClauses(Run& run, sql::Connection& database,
                                          const Relation& relation) {
  const Window& window = *run.window();
  DQ_ASSIGN(const sql::ResultColumn declared,
            relation.Get(window.delta().field, *run.source().schema));
  const DeltaColumn column{database.dialect(),
                           "r." + database.Quote(declared.name), declared};
  // Where a key has several rows, the latest must come last.
  std::string order = " ORDER BY " + column.expression;
  if (window.first_run()) {
    return order;
  }
  if (SpellsTimes(window.delta(), column)) {
    DQ_TRY(CheckLeastValue(database, relation, window, column));
  }
  DQ_ASSIGN(const auto count,
            database.Fetch(fmt::format("SELECT COUNT(*) FROM {} r WHERE {}",
                                       relation.expression,
                                       WithoutValue(window.delta(), column))));
  run.report().without_value =
      text::ToInteger<uint64_t>(count.at(0).at(0).value_or("")).value_or(0);
  return " WHERE " + NearWindow(window, column) + order;
}

}  // namespace

absl::Status RunTable(Run& run) {
  const Job& job = run.job();
  DQ_ASSIGN(const auto database, OpenDatabase(job));
  DQ_ASSIGN(sql::Transaction read,
            sql::Transaction::Begin(*database, sql::Access::kConsistentRead));
  if (job.generic_delta) {
    DQ_ASSIGN(const absl::Time now,
              DatabaseTime(*database, job.generic_delta->time_zone));
    DQ_TRY(run.OpenWindow({now, now}));
  }
  DQ_ASSIGN(const Relation relation,
            Relation::Of(*database, job.table, job.query));
  DQ_ASSIGN(RowCopy copy, RowCopy::OfRows(run, relation));
  std::string clauses;
  if (run.window() && !run.snapshot()) {
    DQ_ASSIGN(clauses, WindowClauses(run, *database, relation));
  }
  DQ_TRY(run.Begin());
  DQ_TRY(copy.From(*database, relation.expression + " r" + clauses));
  DQ_TRY(read.Commit());
  return run.Commit();
}

}  // namespace deltaq::extract
