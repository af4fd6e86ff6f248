#include "server/state/snapshot.h"

#include "fmt/format.h"

namespace deltaq::server {

absl::Status StageContent(const Definition& definition,
                          const RecordBatch& records, uint64_t earlier_records,
                          StagingId content, storage::WriteBatch& out) {
  DQ_ASSIGN(const auto row_keys, RowKeys(definition, records, earlier_records));
  const std::string prefix = keys::Staged(keys::kStagedRows, content);
  std::vector<Value> values;
  std::string encoded;
  for (size_t i = 0; i < records.size(); ++i) {
    ReadRecord(records, i, false, values);
    EncodeValues(values, encoded);
    const StoredRow row{.schema_version = definition.version(),
                        .values = encoded};
    out.Put(prefix + row_keys[i], row.Serialize());
  }
  return absl::OkStatus();
}

ContentMerge::ContentMerge(storage::ClaimedStore& store,
                           DefinitionPtr definition, StagingId content,
                           std::optional<SnapshotRules> rules,
                           size_t step_bytes)
    : definition_(std::move(definition)),
      rules_(std::move(rules)),
      step_bytes_(step_bytes),
      prefix_size_(keys::Staged(keys::kStagedRows, content).size()),
      pushed_(store,
              keys::Under(keys::Staged(keys::kStagedRows, content) +
                          keys::RowPrefix(definition_->id)),
              step_bytes),
      held_(store, keys::Under(keys::RowPrefix(definition_->id)), step_bytes),
      decoder_(definition_) {}

absl::StatusOr<std::optional<Changes>> ContentMerge::Next() {
  RowEditor editor(definition_, kStagedPosition, nullptr);
  std::string key;
  size_t bytes = 0;
  while (bytes < step_bytes_) {
    DQ_ASSIGN(const auto* pushed, pushed_.Peek());
    DQ_ASSIGN(const auto* held, held_.Peek());
    if (pushed == nullptr && held == nullptr) {
      break;
    }
    if (pushed != nullptr && held != nullptr) {
      const int order =
          pushed->first.compare(prefix_size_, std::string::npos, held->first);
      pushed = order > 0 ? nullptr : pushed;
      held = order < 0 ? nullptr : held;
    }
    if (pushed != nullptr) {
      key.assign(pushed->first, prefix_size_);
      bytes += key.size() + pushed->second.size();
      pushed_.Pop();
    }
    if (held != nullptr) {
      key = held->first;
      bytes += key.size() + held->second.size();
      held_.Pop();
    }
    DQ_TRY(Merge(key, pushed == nullptr ? nullptr : &pushed->second,
                 held == nullptr ? nullptr : &held->second, editor));
  }
  if (bytes == 0) {
    DQ_TRY(CheckDeletions());
    return std::nullopt;
  }
  Changes changes = std::move(editor).Finish();
  if (!rules_) {
    changes.images.Clear();
  }
  return changes;
}

absl::Status ContentMerge::Merge(const std::string& key,
                                 const std::string* pushed,
                                 const std::string* held, RowEditor& editor) {
  if (!rules_ && held != nullptr) {
    return absl::OkStatus();
  }
  DQ_TRY(editor.Seek(key, held));
  const bool covered =
      editor.row().live() && rules_->selection.Matches(editor.values());
  covered_rows_ += covered ? 1 : 0;
  pushed_rows_ += pushed != nullptr ? 1 : 0;
  if (rules_ && editor.row().touched > rules_->base) {
    return absl::OkStatus();
  }
  if (pushed != nullptr) {
    DQ_ASSIGN(const StoredRow row, StoredRow::Parse(*pushed));
    DQ_TRY(decoder_.Decode(row, values_));
    if (!editor.Equals(values_)) {
      editor.Set(values_, {});
    }
  } else if (covered) {
    ++deleted_rows_;
    editor.Remove({});
  }
  return absl::OkStatus();
}

absl::Status ContentMerge::CheckDeletions() const {
  constexpr uint64_t kHarmlessDeletions = 100;
  if (!rules_ || rules_->allow_mass_delete) {
    return absl::OkStatus();
  }
  const uint32_t percent = definition_->source.max_delete_percent;
  std::string problem;
  if (pushed_rows_ == 0) {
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
                           "with --allow-mass-delete",
                           definition_->name(), problem));
}

}  // namespace deltaq::server
