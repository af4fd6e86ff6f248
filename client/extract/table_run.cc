#include "absl/time/clock.h"
#include "base/try.h"
#include "client/extract/row_copy.h"
#include "client/extract/run.h"
#include "client/extract/window_sql.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

// Returns the WHERE and ORDER BY clauses of a generic delta. It also reports
// the number of rows that no window can select.
absl::StatusOr<std::string> WindowClauses(Run& run, sql::Connection& database,
                                          const Relation& relation) {
  const Window& window = *run.window();
  DQ_ASSIGN(const sql::ResultColumn declared,
            relation.Get(window.delta().field, *run.source().schema));
  const DeltaColumn column{&SourceDialect::Of(database),
                           "r." + database.Quote(declared.name), declared};
  // Where a key has several rows, the latest must come last.
  std::string order = " ORDER BY " + SortOrder(window.delta(), column);
  if (window.first_run() || run.snapshot()) {
    return order;
  }
  if (HasEncodedTimes(window.delta(), column)) {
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
  const std::optional<GenericDelta>& delta = job.generic_delta;
  const bool by_time = delta && delta->type != GenericDelta::Type::kNumber;
  if (delta) {
    // The time is taken before the read begins, so that the read covers it. A
    // window over numbers does not depend on it.
    absl::Time now = absl::Now();
    if (by_time) {
      DQ_ASSIGN(now, SourceDialect::Of(*database).DataTime(*database,
                                                           delta->time_zone));
    }
    DQ_TRY(run.OpenWindow({now, now}));
  }
  DQ_ASSIGN(sql::Transaction read,
            sql::Transaction::Begin(*database, sql::Access::kConsistentRead));
  DQ_ASSIGN(const Relation relation,
            Relation::Of(*database, job.table, job.query));
  if (by_time && !delta->allow_lag) {
    DQ_TRY(CheckDataIsCurrent(*database));
  }
  DQ_ASSIGN(RowCopy copy, RowCopy::OfRows(run, *database, relation));
  std::string clauses;
  if (delta) {
    DQ_ASSIGN(clauses, WindowClauses(run, *database, relation));
  }
  DQ_TRY(run.Begin());
  DQ_TRY(copy.From(relation.expression + " r" + clauses));
  DQ_TRY(read.Commit());
  return run.Commit();
}

}  // namespace deltaq::extract
