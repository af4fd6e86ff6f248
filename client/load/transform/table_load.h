#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/load/tables/sql_target.h"
#include "client/load/transform/error_stack.h"
#include "client/load/transform/evaluator.h"
#include "client/load/transform/mapping.h"

namespace deltaq::load {

// One request's load of one table that has a mapping.
//
// A database that refuses a statement does not say for which row. So records
// are tried under a savepoint, and a run of them that fails is tried again in
// halves.
class TableLoad {
 public:
  // REQUIRES: `target` has started the request. It must outlive the result.
  static absl::StatusOr<TableLoad> Start(SqlTarget& target,
                                         std::shared_ptr<const Mapping> mapping,
                                         const v1::Request& request);

  // The records have stamps if the table needs them, and may have them
  // otherwise.
  absl::Status Take(const RecordBatch& records);

 private:
  // What an attempt was doing when it failed.
  enum class Step : uint8_t {
    kComputing,
    // The next three say what was written, if the attempt was of one record.
    kAdding,
    kDeleting,
    kCancelling,
    // Something that no other attempt would get past.
    kFinal,
  };

  // What failed attempts have shown about a single record.
  struct Findings {
    std::optional<std::string> refusal;
    // The table cannot hold its key, and so has no row to delete.
    bool key_is_unfit = false;
  };

  TableLoad(SqlTarget& target, std::shared_ptr<const Mapping> mapping,
            RequestId request);

  absl::Status StartHistory(const v1::Request& request, bool begins);
  absl::Status OpenEvaluatorAndStack();

  absl::Status TakeOne(const RecordBatch& records, size_t record);
  // Calls Write, and undoes it if a row is refused.
  absl::Status Attempt(const RecordBatch& records, size_t begin, size_t end,
                       const Findings& findings);
  absl::Status Write(const RecordBatch& records, size_t begin, size_t end,
                     const Findings& findings);
  absl::Status WriteRows();

  bool NeedsEvaluation(RecordMode mode) const;
  // These add to `rows_` and `stack_` what one record calls for.
  absl::Status Decide(const RecordBatch& records, size_t record,
                      const Evaluation& evaluation);
  void DecideCancelling(const RecordBatch& records, size_t record,
                        const Evaluation& evaluation);
  void AddRow(RecordMode mode, const RecordBatch& records, size_t record,
              const Evaluation& evaluation);

  absl::Status RowFails(const RecordBatch& records, size_t record,
                        std::string_view problem) const;

  SqlTarget* target_;
  std::shared_ptr<const Mapping> mapping_;
  RequestId request_;
  // The request brings each row once, and the table has no current one.
  bool fills_table_ = false;
  // The position and the time that count for all records, if their own do not.
  std::optional<std::pair<Value, Value>> stamp_;

  std::optional<Evaluator> evaluator_;
  std::optional<ErrorStack> stack_;
  // How many rows have been written to a history, or tried.
  uint64_t written_ = 0;
  RecordBatch rows_;
  std::vector<Value> row_;
  Step step_ = Step::kComputing;
};

// The error for a table whose rows a change of the DataSource has outdated.
absl::Status OutdatedByChange(const std::string& source);

}  // namespace deltaq::load
