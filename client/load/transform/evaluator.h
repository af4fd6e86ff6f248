#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "client/load/tables/layout.h"
#include "client/load/transform/mapping.h"
#include "client/sql/connection.h"

namespace deltaq::load {

// What the rules make of one record.
struct Evaluation {
  enum class Fate : uint8_t { kPassed, kFiltered, kFailed };

  // Keeps the first reason.
  void Fail(std::string why);

  Fate fate = Fate::kPassed;
  std::string reason;
  // By column, the true values of formulas and lookups. Empty if there are
  // none.
  std::vector<Value> values;
};

// Has the database compute the rules for records. They reach it as the rows of
// a temporary table, so no value ever becomes SQL.
class Evaluator {
 public:
  enum class Lookups : uint8_t { kRead, kSkip };

  // `db` and `mapping` must outlive the result.
  static absl::StatusOr<Evaluator> Make(sql::Connection& db,
                                        const Mapping& mapping,
                                        Lookups lookups);

  // Fails with the file's line if the database does not accept an expression.
  absl::Status CheckExpressions();

  // Must precede each Evaluate, outside any savepoint.
  absl::Status Reset();

  // Returns an evaluation for each of the chosen records. Its values are valid
  // until the next Reset. If the database raises an error for any record, the
  // whole call fails, and may spoil the transaction.
  absl::StatusOr<std::vector<Evaluation>> Evaluate(
      const RecordBatch& records, std::span<const size_t> chosen);

 private:
  Evaluator(sql::Connection& db, const Mapping& mapping, Lookups lookups)
      : db_(&db), mapping_(&mapping), lookups_(lookups) {}

  bool is_sqlite() const {
    return db_->dialect().product() == sql::Product::kSqlite;
  }
  std::string RecordsInSql() const;
  // An expression that is 0 for a record that passes, -1 for one that the
  // filter leaves out, and otherwise the number of the check that it fails.
  std::string VerdictInSql() const;

  absl::Status StoreInputs(const RecordBatch& records,
                           std::span<const size_t> chosen);
  absl::Status ReadVerdicts();
  absl::Status ReadFormulas();
  absl::Status ReadLookup(size_t column);
  // Runs a query that selects a record's number and then `expressions`, one for
  // each of `columns`, and passes on each row.
  using RowReader = std::function<void(const sql::Rows&, Evaluation&)>;
  absl::Status Select(const std::vector<size_t>& columns,
                      const std::vector<std::string>& expressions,
                      const std::string& from, const RowReader& read);
  // Returns a cell as a value of the column, or fails the record.
  Value ValueOf(const sql::Rows& rows, size_t cell, size_t column,
                Evaluation& evaluation);

  sql::Connection* db_;
  const Mapping* mapping_;
  Lookups lookups_;
  // The temporary table: the mapping's inputs, and then a record's number.
  Layout inputs_;
  std::vector<Evaluation> evaluations_;
  std::deque<std::string> texts_;
};

// Whether the error may be the fault of a single row's values.
bool IsRowError(const absl::Status& status);

// Finds such rows. It calls `attempt` for all `count` rows, and wherever that
// returns false, for each half in order. REQUIRES: it never does for one row.
using RunAttempt =
    std::function<absl::StatusOr<bool>(size_t begin, size_t end)>;
absl::Status TryInHalves(size_t count, const RunAttempt& attempt);

}  // namespace deltaq::load
