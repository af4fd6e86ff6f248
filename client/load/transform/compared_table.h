#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "client/load/tables/sql_target.h"
#include "client/load/transform/error_stack.h"
#include "client/load/transform/evaluator.h"
#include "client/load/transform/mapping.h"

namespace deltaq::load {

// Gives a table's rows and the source's rows in one shape, so that they can be
// compared: the current rows, without the loader's columns and without those of
// lookups, which are as of their load.
class ComparedTable {
 public:
  // `mapping` is null for a table that has none. `session` is idle, and is null
  // unless the mapping computes.
  ComparedTable(SqlTarget& target, const v1::SourceView& view, TargetKind kind,
                std::shared_ptr<const Mapping> mapping,
                std::shared_ptr<sql::Connection> session);

  const v1::SourceView& view() const { return view_; }
  TargetKind kind() const { return kind_; }

  // See SqlTarget::Scan. It must come before the source's rows.
  absl::Status ScanTarget(const RowVisitor& visit);

  // Passes on the rows that the table should have for these rows of the source.
  absl::Status ApplyRules(const RecordBatch& rows, const RowVisitor& visit);

  // How many of those rows were left out because they fail.
  uint64_t set_aside() const { return set_aside_; }

 private:
  absl::StatusOr<std::vector<Evaluation>> Evaluate(const RecordBatch& rows,
                                                   size_t begin, size_t end);
  absl::Status PassOn(const RecordBatch& rows, size_t record,
                      const Evaluation& evaluation, const RowVisitor& visit);

  SqlTarget* target_;
  v1::SourceView view_;
  TargetKind kind_;
  std::shared_ptr<const Mapping> mapping_;
  std::shared_ptr<sql::Connection> session_;
  // The table's columns that are compared.
  std::vector<size_t> columns_;
  std::optional<Evaluator> evaluator_;
  std::optional<ErrorStack> stack_;
  CanonicalRow row_;
  uint64_t set_aside_ = 0;
};

}  // namespace deltaq::load
