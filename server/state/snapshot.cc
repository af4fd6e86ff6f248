#include "server/state/snapshot.h"

#include "fmt/format.h"
#include "model/batch/key.h"

namespace deltaq::server {

ContentMerge::ContentMerge(storage::ClaimedStore& store,
                           DefinitionPtr definition, stored::Queue queue,
                           const PartialSnapshots& earlier,
                           StagedContent content, MergeRules rules,
                           size_t step_bytes)
    : definition_(std::move(definition)),
      queue_(std::move(queue)),
      earlier_(&earlier),
      has_content_(content.figures.rows != 0),
      rules_(std::move(rules)),
      step_bytes_(step_bytes),
      staged_(store, definition_, std::move(content), step_bytes),
      stored_(
          [&store, copy = rules_.copy,
           step_bytes](const storage::KeyRange& rest) {
            return copy ? ScanAsOf(store, *copy, rest, step_bytes)
                        : store.Scan(rest, step_bytes);
          },
          keys::Under(keys::RowPrefix(definition_->id))),
      decoder_(definition_) {}

absl::StatusOr<std::optional<Changes>> ContentMerge::Next(WorkingRows& rows) {
  RowEditor editor(definition_, kStagedPosition, rows);
  std::string key;
  size_t bytes = 0;
  uint64_t overridden_rows = 0;
  while (bytes < step_bytes_) {
    DQ_ASSIGN(const auto* staged, staged_.Peek());
    DQ_ASSIGN(const auto* stored, stored_.Peek());
    if (staged == nullptr && stored == nullptr) {
      break;
    }
    const bool is_staged = stored == nullptr ||
                           (staged != nullptr && staged->key <= stored->first);
    key = is_staged ? staged->key : stored->first;
    const bool is_stored = stored != nullptr && stored->first == key;
    if (is_staged) {
      DQ_ASSIGN(const size_t taken, TakeStagedRows(key, overridden_rows));
      bytes += taken;
    }
    if (is_stored) {
      DQ_ASSIGN(const StoredRow row, StoredRow::Parse(stored->second));
      stored_figures_.Add(key, row);
      bytes += key.size() + stored->second.size();
      stored_.Pop();
      if (is_staged && IsUnchanged(row)) {
        ++covered_rows_;
        continue;
      }
    }
    if (is_staged) {
      DQ_TRY(decoder_.Decode(staged_row_, values_));
    }
    DQ_TRY(editor.Seek(key, is_stored ? stored->second : std::string_view()));
    editor.set_as_of(rules_.base);
    if (!rules_.is_setup) {
      MergeSnapshotRow(key, is_staged, editor);
    } else if (!is_stored) {
      editor.Set(values_, {});
    }
  }
  if (bytes == 0) {
    DQ_TRY(stored_figures_.CheckAgainst(queue_, definition_->name()));
    DQ_TRY(CheckDeletions());
    return std::nullopt;
  }
  Changes changes = std::move(editor).Finish();
  changes.overridden_rows = overridden_rows;
  if (rules_.fills_state) {
    changes.images.Clear();
  }
  return changes;
}

void ContentMerge::MergeSnapshotRow(const std::string& key, bool staged,
                                    RowEditor& editor) {
  const Position base = rules_.base;
  const StoredRow& row = editor.row();
  const bool covered = row.live() && rules_.selection.Matches(editor.values());
  covered_rows_ += covered ? 1 : 0;
  if (!staged && (!covered || (rules_.kept && rules_.kept->Contains(key)))) {
    return;
  }
  // A push or a snapshot after our base has told us about this key.
  if (row.as_of > base || (row.live() && earlier_->LatestBaseCovering(
                                             editor.values(), base) > base)) {
    return;
  }
  if (staged && earlier_->LatestBaseCovering(values_, base) == base) {
    if (!editor.Equals(values_)) {
      editor.Set(values_, {});
    }
    return;
  }
  // Either this snapshot lacks the row, or a newer one did. A partial snapshot
  // cannot tell a deleted row from one that has left its selection. So the
  // tombstone is only as new as the row was, and yields to any part of this or
  // of an older export that shows where the row went.
  if (!staged && !rules_.selection.passes_all()) {
    editor.set_as_of(earlier_->LatestBaseCovering(editor.values(), row.as_of));
  }
  deleted_rows_ += row.live() ? 1 : 0;
  editor.Remove({});
}

bool ContentMerge::IsUnchanged(const StoredRow& stored) const {
  return rules_.selection.passes_all() &&
         stored.schema_version == staged_row_.schema_version &&
         stored.values == staged_row_.values;
}

absl::StatusOr<size_t> ContentMerge::TakeStagedRows(const std::string& key,
                                                    uint64_t& overridden_rows) {
  size_t bytes = 0;
  for (uint64_t previous_record = 0;; staged_.Pop()) {
    DQ_ASSIGN(const auto* row, staged_.Peek());
    if (row == nullptr || row->key != key) {
      return bytes;
    }
    bytes += key.size() + row->stored.values.size();
    staged_bytes_ = row->stored.values;
    staged_row_ = {.schema_version = row->stored.schema_version,
                   .values = staged_bytes_};
    if (previous_record != 0) {
      if (definition_->source.on_repeated_key == OnRepeatedKey::kRefuse) {
        return RefuseRepeatedKey(previous_record, row->record);
      }
      ++overridden_rows;
    }
    previous_record = row->record;
  }
}

absl::Status ContentMerge::RefuseRepeatedKey(uint64_t first, uint64_t second) {
  DQ_TRY(decoder_.Decode(staged_row_, values_));
  RecordBatch row(definition_->schema());
  row.Add(RecordMode::kAfter, values_);
  return RecordError(
      Reason::kInvalidRecord, {definition_->name(), second},
      fmt::format("{} is also the key of record {}; give the DataSource a key "
                  "that is unique, or set on_repeated_key = \"last\"",
                  DescribeKey(row, 0), first));
}

absl::Status ContentMerge::CheckDeletions() const {
  constexpr uint64_t kHarmlessDeletions = 100;
  if (rules_.is_setup || rules_.allow_mass_delete) {
    return absl::OkStatus();
  }
  const uint32_t percent = definition_->source.max_delete_percent;
  std::string problem;
  // Kept rows show that the export was not empty, but not that it was whole.
  if (!has_content_ && (!rules_.kept || deleted_rows_ != 0)) {
    problem = fmt::format("is empty, and would delete {} rows", deleted_rows_);
  } else if (deleted_rows_ > kHarmlessDeletions &&
             deleted_rows_ * 100 > covered_rows_ * percent) {
    problem = fmt::format("would delete {} of {} rows, over max_delete of {}%",
                          deleted_rows_, covered_rows_, percent);
  } else {
    return absl::OkStatus();
  }
  return Error(Reason::kMassDeletion,
               fmt::format("the snapshot of {} {}; if that is right, push it "
                           "again and allow a mass deletion",
                           definition_->name(), problem));
}

}  // namespace deltaq::server
