#include "client/load/transform/compared_table.h"

#include <numeric>

#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "deltaq/errors.h"

namespace deltaq::load {

ComparedTable::ComparedTable(SqlTarget& target, const v1::SourceView& view,
                             TargetKind kind,
                             std::shared_ptr<const Mapping> mapping,
                             std::shared_ptr<sql::Connection> session)
    : target_(&target),
      view_(mapping ? mapping->table_view : view),
      kind_(kind == TargetKind::kHistory ? TargetKind::kDso : kind),
      mapping_(std::move(mapping)),
      session_(std::move(session)),
      columns_(mapping_ ? mapping_->columns.size() : view.fields_size()) {
  std::iota(columns_.begin(), columns_.end(), 0);
  if (mapping_) {
    std::erase_if(columns_, [this](size_t column) {
      return mapping_->columns[column].looks_up.schema != nullptr;
    });
    view_.clear_fields();
    view_.clear_field_ids();
    for (const size_t column : columns_) {
      *view_.add_fields() =
          mapping_->table_view.fields(static_cast<int>(column));
    }
  }
  row_.resize(columns_.size());
}

absl::Status ComparedTable::ScanTarget(const RowVisitor& visit) {
  if (!mapping_) {
    return target_->Scan(view_.source(), visit);
  }
  if (mapping_->rules->sets_aside) {
    DQ_ASSIGN(stack_, ErrorStack::Read(*target_, *mapping_));
  }
  const std::optional<size_t> deleted = mapping_->Own(kDeletedColumn);
  const std::optional<size_t> valid_to = mapping_->Own(kValidToColumn);
  return target_->Scan(view_.source(), [&](const CanonicalRow& stored) {
    if ((deleted && stored[*deleted] == "true") ||
        (valid_to && stored[*valid_to])) {
      return absl::OkStatus();
    }
    for (size_t i = 0; i < columns_.size(); ++i) {
      row_[i] = stored[columns_[i]];
    }
    return visit(row_);
  });
}

absl::Status ComparedTable::ApplyRules(const RecordBatch& rows,
                                       const RowVisitor& visit) {
  return TryInHalves(
      rows.size(), [&](size_t begin, size_t end) -> absl::StatusOr<bool> {
        auto evaluations = Evaluate(rows, begin, end);
        if (IsRowError(evaluations.status())) {
          if (end - begin > 1) {
            return false;
          }
          evaluations =
              std::vector<Evaluation>{{.fate = Evaluation::Fate::kFailed}};
        }
        DQ_TRY(evaluations.status());
        for (size_t record = begin; record < end; ++record) {
          DQ_TRY(PassOn(rows, record, (*evaluations)[record - begin], visit));
        }
        return true;
      });
}

absl::StatusOr<std::vector<Evaluation>> ComparedTable::Evaluate(
    const RecordBatch& rows, size_t begin, size_t end) {
  if (!session_) {
    return std::vector<Evaluation>(end - begin);
  }
  if (!evaluator_) {
    DQ_ASSIGN(evaluator_,
              Evaluator::Make(*session_, *mapping_, Evaluator::Lookups::kSkip));
  }
  std::vector<size_t> chosen(end - begin);
  std::iota(chosen.begin(), chosen.end(), begin);
  DQ_TRY(evaluator_->Reset());
  // A transaction of Access::kWrite would keep SQLite's loaders waiting.
  DQ_TRY(session_->Run("BEGIN"));
  auto evaluations = evaluator_->Evaluate(rows, chosen);
  DQ_TRY(session_->Run("ROLLBACK"));
  return evaluations;
}

absl::Status ComparedTable::PassOn(const RecordBatch& rows, size_t record,
                                   const Evaluation& evaluation,
                                   const RowVisitor& visit) {
  // Only the errors table knows what a lookup or the table itself has refused.
  const bool is_listed = stack_ && stack_->Remove(rows, record);
  if (is_listed || evaluation.fate == Evaluation::Fate::kFailed) {
    ++set_aside_;
    return absl::OkStatus();
  }
  if (evaluation.fate == Evaluation::Fate::kFiltered) {
    return absl::OkStatus();
  }
  const Schema& schema = mapping_ ? *mapping_->table_schema : rows.schema();
  for (size_t i = 0; i < columns_.size(); ++i) {
    const size_t column = columns_[i];
    const std::optional<size_t> field =
        mapping_ ? mapping_->columns[column].field : column;
    const Value value =
        field ? rows.value(record, *field) : evaluation.values[column];
    row_[i].reset();
    if (!IsNull(value)) {
      row_[i] = CanonicalValue(schema[column].type, value);
    }
  }
  return visit(row_);
}

}  // namespace deltaq::load
