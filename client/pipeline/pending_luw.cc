#include "client/pipeline/pending_luw.h"

#include "base/check.h"
#include "base/try.h"

namespace deltaq::pipeline {
namespace {

// For all tables together.
constexpr uint64_t kMostGatheredBytes = uint64_t{1} << 20;

}  // namespace

absl::StatusOr<PendingLuw> PendingLuw::Begin(Turn& turn) {
  DQ_ASSIGN(LuwWriter writer, turn.producer().Begin());
  return PendingLuw(turn, std::move(writer));
}

PendingLuw::PendingLuw(Turn& turn, LuwWriter writer)
    : turn_(&turn), writer_(std::move(writer)) {}

RecordBatch& PendingLuw::BatchOf(const Table& table) {
  const auto [batch, is_new] = batches_.try_emplace(&table, table.schema);
  if (is_new) {
    NoteKindOf(table);
  }
  return batch->second;
}

void PendingLuw::NoteKindOf(const Table& table) {
  has_rows_for_history_ |= ParseKind(table.memo.kind()) == TargetKind::kHistory;
}

std::span<const Value> PendingLuw::WithAllFields(const Table& table,
                                                 std::span<const Value> row) {
  DQ_CHECK(std::cmp_equal(row.size(), table.memo.columns_size()),
           "a row has a value for each column");
  if (table.has_key()) {
    return row;
  }
  padded_row_.assign(row.begin(), row.end());
  padded_row_.resize(table.schema->size());
  return padded_row_;
}

absl::Status PendingLuw::Put(const Table& table, std::span<const Value> row,
                             const Unchanged& unchanged) {
  RecordBatch& batch = BatchOf(table);
  if (unchanged.fields.empty()) {
    batch.Add(RecordMode::kAfter, WithAllFields(table, row));
  } else {
    DQ_CHECK(table.has_key(), "a row without a key has all its values");
    batch.AddAfterImage(row, unchanged);
  }
  return CountLastRecord(batch);
}

absl::Status PendingLuw::Delete(const Table& table,
                                std::span<const Value> row) {
  RecordBatch& batch = BatchOf(table);
  batch.Add(RecordMode::kDelete, WithAllFields(table, row));
  return CountLastRecord(batch);
}

absl::Status PendingLuw::CountLastRecord(const RecordBatch& batch) {
  bytes_ += batch.RecordBytes(batch.size() - 1);
  return bytes_ - flushed_bytes_ < kMostGatheredBytes ? absl::OkStatus()
                                                      : Flush();
}

void PendingLuw::StartOver(const Table& table) {
  batches_.erase(&table);
  NoteKindOf(table);
  if (!table.has_key()) {
    copy_numbers_.erase(&table);
    copy_numbers_.try_emplace(&table, turn_->producer(), table,
                              /*starts_empty=*/true);
  }
}

absl::Status PendingLuw::BeginSnapshot(const Table& table) {
  StartOver(table);
  return writer_.BeginSnapshot(table.memo.source(), /*allow_mass_delete=*/true);
}

absl::Status PendingLuw::Truncate(const Table& table) {
  StartOver(table);
  return writer_.Truncate(table.memo.source());
}

absl::Status PendingLuw::Flush() {
  DQ_TRY(turn_->Check());
  for (auto& [table, batch] : batches_) {
    if (!table->has_key()) {
      CopyNumbers& numbers = copy_numbers_
                                 .try_emplace(table, turn_->producer(), *table,
                                              /*starts_empty=*/false)
                                 .first->second;
      DQ_ASSIGN(batch, numbers.Number(batch));
    }
    DQ_TRY(writer_.Add(table->memo.source(), batch));
  }
  batches_.clear();
  flushed_bytes_ = bytes_;
  return absl::OkStatus();
}

absl::StatusOr<Receipt> PendingLuw::Commit(const Progress& progress) {
  DQ_TRY(Flush());
  return turn_->Commit(writer_, progress);
}

}  // namespace deltaq::pipeline
