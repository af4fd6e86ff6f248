#include "server/state/completion.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/batch/unchanged.h"
#include "model/rules/images.h"
#include "model/types/arithmetic.h"

namespace deltaq::server {
namespace {

// The images of one batch are stored as one package. A larger one could be
// written, but never read again.
constexpr size_t kMaxImageBytes = size_t{1} << 30;

std::string Shown(const FieldType& type, const Value& value) {
  constexpr size_t kMaxShown = 60;
  if (IsNull(value)) {
    return "null";
  }
  return fmt::format("\"{:.{}}\"", FormatValue(type, value), kMaxShown);
}

class Completion {
 public:
  Completion(const PushedRecords& pushed, RowEditor& editor,
             CarriedOver& carried)
      : pushed_(pushed),
        schema_(pushed.records.schema()),
        unchanged_fields_(FieldsWithUnchangedValues(pushed.records)),
        editor_(editor),
        deleted_row_(carried.deleted_row),
        before_modes_(carried.before_modes) {}

  absl::Status Take(size_t record) {
    record_ = record;
    const RecordMode as_pushed = pushed_.records.mode(record);
    const RecordMode mode = DeliveredMode(as_pushed);
    const bool negated =
        mode == RecordMode::kBefore || mode == RecordMode::kReverse;
    ReadRecord(pushed_.records, record, negated, values_);
    DQ_TRY(editor_.Seek(key()));
    switch (mode) {
      case RecordMode::kBefore:
        before_modes_[key()] = as_pushed;
        return CheckIsStored();
      case RecordMode::kReverse:
        DQ_TRY(CheckIsStored());
        KeepDeletedRow();
        editor_.Remove({.reverse = as_pushed});
        return absl::OkStatus();
      case RecordMode::kDelete:
        KeepDeletedRow();
        editor_.Remove({});
        return absl::OkStatus();
      case RecordMode::kAdditive:
        return TakeDifferences();
      default:
        return TakeAfterImage(as_pushed == RecordMode::kNew ? RecordMode::kAfter
                                                            : as_pushed);
    }
  }

 private:
  const std::string& key() const { return pushed_.prepared.row_keys[record_]; }

  // Copies the row only if the next record could be a moved one.
  void KeepDeletedRow() {
    if (unchanged_fields_.empty() && record_ + 1 != pushed_.records.size()) {
      return;
    }
    deleted_row_.reset();
    if (editor_.row().live()) {
      deleted_row_.emplace(pushed_.records.schema_ptr())
          .Add(RecordMode::kAfter, editor_.values());
    }
  }

  absl::StatusOr<Value> UnchangedValue(ValueSource source, size_t field) const {
    const bool moved = source == ValueSource::kDeletedRow;
    if (moved ? deleted_row_.has_value() : editor_.row().live()) {
      return moved ? deleted_row_->value(0, field) : editor_.values()[field];
    }
    // No setting can correct this, because nobody knows the value.
    return Refuse(
        Reason::kMismatch, schema_[field].name,
        fmt::format("the value is marked as unchanged, but the state has no "
                    "row for {}{}; send the value, or push a snapshot",
                    moved ? "the old key of " : "",
                    DescribeKey(pushed_.records, record_)));
  }

  absl::Status FillInUnchangedValues() {
    size_t added_bytes = 0;
    for (const size_t field : unchanged_fields_) {
      const ValueSource source = SourceOfValue(pushed_.records, record_, field);
      if (source == ValueSource::kRecord) {
        continue;
      }
      DQ_ASSIGN(values_[field], UnchangedValue(source, field));
      if (const auto* text = std::get_if<std::string_view>(&values_[field])) {
        added_bytes += text->size();
      }
    }
    if (added_bytes == 0) {
      return absl::OkStatus();
    }
    const size_t bytes = pushed_.records.RecordBytes(record_) + added_bytes;
    if (bytes <= pushed_.max_record_bytes) {
      return absl::OkStatus();
    }
    return Refuse(Reason::kLimitExceeded, "",
                  fmt::format("with its unchanged values, the record has {} "
                              "bytes, over the limit of {} (max_record_bytes)",
                              bytes, pushed_.max_record_bytes));
  }

  absl::Status TakeAfterImage(RecordMode mode) {
    DQ_TRY(FillInUnchangedValues());
    RowEditor::Modes modes{.after = mode};
    const auto before =
        before_modes_.empty() ? before_modes_.end() : before_modes_.find(key());
    if (before != before_modes_.end()) {
      modes.before = before->second;
      before_modes_.erase(before);
    } else if (editor_.definition().process->images !=
                   Process::Images::kAfter &&
               editor_.row().live()) {
      DQ_TRY(CheckSame("an insert, but the key holds another row", true));
    }
    const bool is_as_pushed =
        unchanged_fields_.empty() && mode != RecordMode::kNegativeAfter;
    editor_.Set(values_, modes,
                is_as_pushed ? pushed_.prepared.values[record_] : "");
    return absl::OkStatus();
  }

  absl::Status TakeDifferences() {
    for (const size_t field : schema_.key_figures()) {
      const Value held =
          editor_.row().live() ? editor_.values()[field] : Null{};
      const std::optional<Value> sum =
          Sum(schema_[field].type, held, values_[field]);
      if (!sum) {
        return Refuse(Reason::kInvalidRecord, schema_[field].name,
                      fmt::format("added to the stored {}, it does not fit {}",
                                  Shown(schema_[field].type, held),
                                  schema_[field].type.ToString()));
      }
      values_[field] = *sum;
    }
    editor_.Set(values_, {});
    return absl::OkStatus();
  }

  absl::Status CheckIsStored() {
    if (!editor_.row().live()) {
      return Mismatch("",
                      "a before or reverse image, but the state has no row");
    }
    return CheckSame("a before image that is not the stored row", false);
  }

  absl::Status CheckSame(std::string_view what, bool newer_fields_count) {
    for (size_t field = 0; field < schema_.size(); ++field) {
      const Value& held = editor_.values()[field];
      if (!SameValue(held, values_[field]) &&
          (newer_fields_count || editor_.Knows(field))) {
        const FieldType& type = schema_[field].type;
        return Mismatch(
            schema_[field].name,
            fmt::format("{} ({} is stored, not {})", what, Shown(type, held),
                        Shown(type, values_[field])));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Mismatch(const std::string& field, std::string_view what) {
    if (editor_.definition().source.on_mismatch == OnMismatch::kCorrect) {
      editor_.CountCorrection();
      return absl::OkStatus();
    }
    return Refuse(
        Reason::kMismatch, field,
        fmt::format("{} for {}; push the missing change or a snapshot, "
                    "or set on_mismatch = \"correct\"",
                    what, DescribeKey(pushed_.records, record_)));
  }

  absl::Status Refuse(Reason reason, const std::string& field,
                      std::string_view problem) const {
    return RecordError(reason,
                       {editor_.definition().name(),
                        pushed_.earlier_records + record_ + 1, field},
                       problem);
  }

  const PushedRecords& pushed_;
  const Schema& schema_;
  const std::vector<size_t> unchanged_fields_;
  RowEditor& editor_;
  std::optional<RecordBatch>& deleted_row_;
  absl::flat_hash_map<std::string, RecordMode>& before_modes_;
  size_t record_ = 0;
  std::vector<Value> values_;
};

absl::Status CheckHasNoUnchangedValues(const PushedRecords& pushed,
                                       const std::string& source) {
  const RecordBatch& records = pushed.records;
  const std::vector<size_t> fields = FieldsWithUnchangedValues(records);
  if (fields.empty()) {
    return absl::OkStatus();
  }
  size_t record = 0;
  while (SourceOfValue(records, record, fields[0]) == ValueSource::kRecord) {
    ++record;
  }
  return RecordError(
      Reason::kAwaitsSetup,
      {source, pushed.earlier_records + record + 1,
       records.schema()[fields[0]].name},
      "the value is marked as unchanged, but the state is not filled yet; "
      "send the value, or push the DataSource's content first");
}

}  // namespace

absl::StatusOr<Changes> Complete(PushedRecords pushed, RowEditor editor,
                                 CarriedOver& carried) {
  // Measuring the images takes a look at each column.
  constexpr size_t kRecordsBetweenMeasurements = 16;
  const size_t count = pushed.records.size();
  ApplyFactors(pushed.records);
  const size_t inserted =
      carried.before_modes.empty() &&
              FieldsWithUnchangedValues(pushed.records).empty()
          ? editor.InsertFirst(pushed.records, pushed.prepared)
          : 0;
  if (inserted == count) {
    return std::move(editor).Finish();
  }
  editor.Reserve(count);
  Completion completion(pushed, editor, carried);
  for (size_t taken = inserted + 1; taken <= count; ++taken) {
    DQ_TRY(completion.Take(taken - 1));
    if ((taken == count || taken % kRecordsBetweenMeasurements == 0) &&
        editor.image_bytes() > kMaxImageBytes) {
      return Error(
          Reason::kLimitExceeded,
          fmt::format(
              "with the rows of {} that they replace or delete, {} records "
              "take {} bytes, over the limit of {} for one package; "
              "push them in several LUWs, or push a snapshot",
              editor.definition().name(), taken, editor.image_bytes(),
              kMaxImageBytes));
    }
  }
  return std::move(editor).Finish();
}

void UnchangedBytes::Count(const RecordBatch& records,
                           std::span<const std::string> row_keys,
                           const WorkingRows& rows,
                           const CarriedOver& carried) {
  const std::vector<size_t> fields = FieldsWithUnchangedValues(records);
  size_t deleted_bytes = carried.deleted_row ? carried.deleted_row->bytes() : 0;
  for (size_t i = 0; i < records.size(); ++i) {
    const auto takes_from = [&](ValueSource source) {
      return std::ranges::any_of(fields, [&](size_t field) {
        return SourceOfValue(records, i, field) == source;
      });
    };
    size_t& bytes =
        row_bytes_.try_emplace(row_keys[i], rows.Get(row_keys[i]).size())
            .first->second;
    if (IsDeletion(records.mode(i))) {
      deleted_bytes = std::exchange(bytes, 0);
      continue;
    }
    const size_t taken =
        std::max(takes_from(ValueSource::kStoredRow) ? bytes : 0,
                 takes_from(ValueSource::kDeletedRow) ? deleted_bytes : 0);
    // They stand in a before and an after image.
    total_ += 2 * taken;
    bytes = std::max(taken, records.RecordBytes(i));
  }
}

absl::StatusOr<Changes> Track(PushedRecords pushed, RowEditor editor) {
  DQ_TRY(CheckHasNoUnchangedValues(pushed, editor.definition().name()));
  RecordBatch signed_records = pushed.records;
  ApplyFactors(signed_records);
  std::vector<Value> values;
  for (size_t i = 0; i < signed_records.size(); ++i) {
    DQ_TRY(editor.Seek(pushed.prepared.row_keys[i]));
    const RecordMode mode = DeliveredMode(signed_records.mode(i));
    if (mode == RecordMode::kReverse || mode == RecordMode::kDelete) {
      editor.Remove({});
    } else if (mode != RecordMode::kBefore) {
      ReadRecord(signed_records, i, false, values);
      editor.Set(values, {});
    }
  }
  Changes changes = std::move(editor).Finish();
  changes.images = std::move(pushed.records);
  return changes;
}

}  // namespace deltaq::server
