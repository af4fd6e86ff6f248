#include "client/load/transform/table_load.h"

#include "base/try.h"
#include "client/load/transform/kept_rows.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/rules/stamps.h"
#include "model/types/arithmetic.h"
#include "model/wire/wire.h"

namespace deltaq::load {
namespace {

using Fate = Evaluation::Fate;

bool Cancels(RecordMode mode) {
  return IsNegated(mode) || mode == RecordMode::kDelete;
}

}  // namespace

absl::Status OutdatedByChange(const std::string& source) {
  return WithReloadDue(WithSourceToReload(
      Error(Reason::kCheckpointConflict,
            fmt::format("a field of {0} has changed in a way that its table "
                        "cannot follow. "
                        "Run `deltaq reset` with --source {0}, and load again",
                        source)),
      source));
}

TableLoad::TableLoad(SqlTarget& target, std::shared_ptr<const Mapping> mapping,
                     RequestId request)
    : target_(&target),
      mapping_(std::move(mapping)),
      request_(request),
      rows_(mapping_->table_schema),
      row_(mapping_->table_schema->size()) {}

absl::StatusOr<TableLoad> TableLoad::Start(
    SqlTarget& target, std::shared_ptr<const Mapping> mapping,
    const v1::Request& request) {
  TableLoad load(target, std::move(mapping), RequestId{request.id()});
  const v1::SourceView& view = load.mapping_->source_view;
  const bool begins =
      request.mode() == v1::REQUEST_MODE_INIT || view.change().replaces_rows();
  load.fills_table_ = begins && view.has_state();
  if (load.mapping_->kind == TargetKind::kHistory) {
    DQ_TRY(load.StartHistory(request, begins));
  }
  return load;
}

absl::Status TableLoad::StartHistory(const v1::Request& request, bool begins) {
  if (!begins) {
    DQ_ASSIGN(const bool is_outdated, HasClearedValues(*target_, *mapping_));
    return is_outdated ? OutdatedByChange(mapping_->source_view.source())
                       : absl::OkStatus();
  }
  const Value position = Int128{request.end().position()};
  const Value time =
      TicksOfStamp(absl::ToUnixMicros(FromWire(request.open_time())));
  DQ_ASSIGN(const bool has_versions,
            CloseAllVersions(*target_, *mapping_, request_, time));
  // Without state, an init replays changes that the table already has.
  if (has_versions) {
    stamp_.emplace(position, time);
  }
  return absl::OkStatus();
}

absl::Status TableLoad::OpenEvaluatorAndStack() {
  if (mapping_->computes() && !evaluator_) {
    DQ_ASSIGN(sql::Connection* const db, target_->Session());
    DQ_ASSIGN(evaluator_,
              Evaluator::Make(*db, *mapping_, Evaluator::Lookups::kRead));
  }
  if (mapping_->rules->sets_aside && !stack_) {
    DQ_ASSIGN(stack_, ErrorStack::Read(*target_, *mapping_));
  }
  return absl::OkStatus();
}

absl::Status TableLoad::Take(const RecordBatch& records) {
  DQ_TRY(OpenEvaluatorAndStack());
  if (!evaluator_ && !stack_) {
    return Write(records, 0, records.size(), {});
  }
  return TryInHalves(
      records.size(), [&](size_t begin, size_t end) -> absl::StatusOr<bool> {
        const absl::Status status = end - begin == 1
                                        ? TakeOne(records, begin)
                                        : Attempt(records, begin, end, {});
        if (IsRowError(status) && step_ != Step::kFinal) {
          return false;
        }
        DQ_TRY(status);
        return true;
      });
}

absl::Status TableLoad::TakeOne(const RecordBatch& records, size_t record) {
  Findings findings;
  while (true) {
    absl::Status status = Attempt(records, record, record + 1, findings);
    if (!IsRowError(status) || step_ == Step::kFinal) {
      return status;
    }
    if ((step_ == Step::kComputing || step_ == Step::kAdding) &&
        !findings.refusal) {
      findings.refusal = MessageOf(status);
    } else if (step_ == Step::kDeleting && !sql::ViolatesConstraint(status) &&
               !findings.key_is_unfit) {
      findings.key_is_unfit = true;
    } else {
      return RowFails(records, record,
                      fmt::format("cannot be taken out of the table: {}",
                                  MessageOf(status)));
    }
  }
}

absl::Status TableLoad::Attempt(const RecordBatch& records, size_t begin,
                                size_t end, const Findings& findings) {
  step_ = Step::kFinal;
  DQ_ASSIGN(sql::Connection* const db, target_->Session());
  if (evaluator_) {
    DQ_TRY(evaluator_->Reset());
  }
  DQ_TRY(db->Run("SAVEPOINT deltaq_rows"));
  absl::Status status = Write(records, begin, end, findings);
  if (status.ok()) {
    status = target_->Session().status();
  }
  if (!status.ok()) {
    target_->DiscardUnwritten();
    if (!IsRowError(status) ||
        !db->Run("ROLLBACK TO SAVEPOINT deltaq_rows").ok()) {
      step_ = Step::kFinal;
      return status;
    }
  }
  if (stack_) {
    status.ok() ? stack_->Keep() : stack_->Undo();
  }
  DQ_TRY(db->Run("RELEASE SAVEPOINT deltaq_rows"));
  return status;
}

absl::Status TableLoad::Write(const RecordBatch& records, size_t begin,
                              size_t end, const Findings& findings) {
  step_ = Step::kComputing;
  std::vector<size_t> chosen;
  for (size_t record = begin; record < end && evaluator_ && !findings.refusal;
       ++record) {
    if (NeedsEvaluation(records.mode(record))) {
      chosen.push_back(record);
    }
  }
  std::vector<Evaluation> evaluations;
  if (!chosen.empty()) {
    DQ_ASSIGN(evaluations, evaluator_->Evaluate(records, chosen));
  }
  Evaluation of_others;
  if (findings.refusal) {
    of_others.Fail(*findings.refusal);
  }

  step_ = Step::kFinal;
  rows_.Clear();
  for (size_t record = begin, next = 0; record < end; ++record) {
    const bool is_evaluated = next < chosen.size() && chosen[next] == record;
    DQ_TRY(Decide(records, record,
                  is_evaluated ? evaluations[next++] : of_others));
  }

  step_ = Step::kCancelling;
  if (!rows_.empty() && !findings.key_is_unfit) {
    if (!Cancels(rows_.mode(0))) {
      step_ = Step::kAdding;
    } else if (rows_.mode(0) == RecordMode::kDelete && HasKey(mapping_->kind)) {
      step_ = Step::kDeleting;
    }
    DQ_TRY(WriteRows());
  }
  return stack_ ? stack_->Write(*target_) : absl::OkStatus();
}

absl::Status TableLoad::WriteRows() {
  if (mapping_->kind == TargetKind::kHistory) {
    const uint64_t preceding = std::exchange(written_, written_ + rows_.size());
    return WriteVersions(*target_, *mapping_,
                         {request_, preceding, fills_table_}, rows_);
  }
  return mapping_->rules->marks_deleted
             ? WriteMarkingDeleted(*target_, *mapping_, rows_)
             : target_->TakeRecords(mapping_->table_view, rows_);
}

bool TableLoad::NeedsEvaluation(RecordMode mode) const {
  if (mode == RecordMode::kBefore && mapping_->kind == TargetKind::kDsoSum) {
    return !mapping_->drops_rows();
  }
  return HasKey(mapping_->kind) ? !Cancels(mode) : mode != RecordMode::kDelete;
}

absl::Status TableLoad::Decide(const RecordBatch& records, size_t record,
                               const Evaluation& evaluation) {
  if (evaluation.fate == Fate::kFailed && !stack_) {
    return RowFails(
        records, record,
        fmt::format(
            R"(cannot be loaded: {}. With on_error = "set_aside" in its )"
            "rules, the other rows go on",
            evaluation.reason));
  }
  if (Cancels(records.mode(record))) {
    DecideCancelling(records, record, evaluation);
    return absl::OkStatus();
  }
  if (evaluation.fate == Fate::kFailed) {
    stack_->Put(records, record, evaluation.reason);
    if (const uint64_t limit = mapping_->rules->max_errors;
        stack_->size() > limit) {
      return RowFails(
          records, record,
          fmt::format(
              "would be one more than the {} that may be set aside: {}. "
              "Mend the rules, or raise max_errors",
              limit, evaluation.reason));
    }
  } else if (stack_ && stack_->knows_rows_by_key()) {
    stack_->Remove(records, record);
  }
  if (evaluation.fate == Fate::kPassed) {
    AddRow(records.mode(record), records, record, evaluation);
  } else if (HasKey(mapping_->kind) && !fills_table_) {
    AddRow(RecordMode::kDelete, records, record, {});
  }
  return absl::OkStatus();
}

void TableLoad::DecideCancelling(const RecordBatch& records, size_t record,
                                 const Evaluation& evaluation) {
  const RecordMode mode = records.mode(record);
  if (EffectOf(mode, mapping_->kind) == Effect::kIgnore) {
    return;
  }
  const bool was_set_aside = stack_ && stack_->Remove(records, record);
  // If the table may lack the row, a dso-sum does not subtract it, but deletes
  // it.
  if (!NeedsEvaluation(mode)) {
    AddRow(RecordMode::kDelete, records, record, {});
  } else if (!was_set_aside && evaluation.fate == Fate::kPassed) {
    AddRow(mode, records, record, evaluation);
  }
}

void TableLoad::AddRow(RecordMode mode, const RecordBatch& records,
                       size_t record, const Evaluation& evaluation) {
  const Schema& schema = *mapping_->table_schema;
  for (size_t i = 0; i < mapping_->columns.size(); ++i) {
    if (const std::optional<size_t> field = mapping_->columns[i].field) {
      row_[i] = records.value(record, *field);
    } else if (evaluation.values.empty()) {
      row_[i] = Null{};
    } else {
      const Value& value = evaluation.values[i];
      row_[i] = IsNegated(mode) && schema[i].key_figure ? Negate(value) : value;
    }
  }
  const size_t stamp_at = mapping_->source_schema->size();
  for (size_t i = mapping_->columns.size(); i < schema.size(); ++i) {
    if (schema[i].name == kPositionField) {
      row_[i] = stamp_ ? stamp_->first : records.value(record, stamp_at);
    } else if (schema[i].name == kValidFromColumn) {
      row_[i] = stamp_ ? stamp_->second : records.value(record, stamp_at + 1);
    } else {
      row_[i] = schema[i].name == kValidToColumn ? Value() : Value(Int128{0});
    }
  }
  rows_.Add(mode, row_);
}

absl::Status TableLoad::RowFails(const RecordBatch& records, size_t record,
                                 std::string_view problem) const {
  const std::string key = DescribeKey(records, record);
  return Error(
      Reason::kInvalidRecord,
      fmt::format("{} of {} {}", key.empty() ? "a row" : "the row " + key,
                  mapping_->source_view.source(), problem));
}

}  // namespace deltaq::load
