#include "server/state/reversal.h"

#include <optional>
#include <vector>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/rules/images.h"
#include "model/types/arithmetic.h"

namespace deltaq::server {
namespace {

// One completed change. Either side is empty where there was no row.
struct RowChange {
  std::vector<Value> before;
  std::vector<Value> after;
};

// Reads the change that ends with record `last`, and returns its first record.
size_t ReadChange(const RecordBatch& records, size_t last, RowChange& change) {
  change.before.clear();
  change.after.clear();
  if (DeliveredMode(records.mode(last)) == RecordMode::kReverse) {
    ReadRecord(records, last, true, change.before);
    return last;
  }
  ReadRecord(records, last, false, change.after);
  if (last == 0 ||
      DeliveredMode(records.mode(last - 1)) != RecordMode::kBefore) {
    return last;
  }
  ReadRecord(records, last - 1, true, change.before);
  return last - 1;
}

// Takes the change's differences out of a row that has changed since, and keeps
// that row's characteristics. False if a key figure would not fit.
bool Subtract(const RowChange& change, RowEditor& editor) {
  const Schema& schema = *editor.definition().schema();
  const bool live = editor.row().live();
  std::vector<Value> row = change.after.empty() ? change.before : change.after;
  if (live) {
    row.assign(editor.values().begin(), editor.values().end());
  }
  for (const size_t field : schema.key_figures()) {
    const FieldType& type = schema[field].type;
    std::optional<Value> sum =
        Sum(type, live ? row[field] : Null{},
            change.after.empty() ? Null{} : Negate(change.after[field]));
    if (sum && !change.before.empty()) {
      sum = Sum(type, *sum, change.before[field]);
    }
    if (!sum) {
      return false;
    }
    row[field] = *sum;
  }
  editor.Set(row, {});
  return true;
}

}  // namespace

absl::StatusOr<Changes> Undo(RecordBatch queued,
                             std::span<const std::string> row_keys,
                             Position position, const WorkingRows& stored,
                             RowEditor editor) {
  const Definition& definition = editor.definition();
  ApplyFactors(queued);
  RowChange change;
  for (size_t record = queued.size(); record > 0;) {
    record = ReadChange(queued, record - 1, change);
    const auto refuse = [&](std::string_view why) {
      return Error(Reason::kNotReversible,
                   fmt::format("LUW {} cannot be reversed: {} of {} {}; push a "
                               "correction or a snapshot instead",
                               Number(position), DescribeKey(queued, record),
                               definition.name(), why));
    };
    StoredRow present;
    if (const std::string_view bytes = stored.Get(row_keys[record]);
        !bytes.empty()) {
      DQ_ASSIGN(present, StoredRow::Parse(bytes));
    }
    DQ_TRY(editor.Seek(row_keys[record]));
    if (present.changed == position && change.before.empty()) {
      editor.Remove({});
    } else if (present.changed == position) {
      editor.Set(change.before, {});
    } else if (definition.process->images != Process::Images::kAdditive) {
      return refuse(
          fmt::format("was changed again by LUW {}", Number(present.changed)));
    } else if (!Subtract(change, editor)) {
      return refuse("would get a key figure that does not fit its type");
    }
  }
  return std::move(editor).Finish();
}

RecordBatch Opposite(const RecordBatch& additive) {
  RecordBatch opposite(additive.schema_ptr());
  std::vector<Value> values;
  for (size_t record = additive.size(); record-- > 0;) {
    ReadRecord(additive, record, true, values);
    opposite.Add(RecordMode::kAdditive, values);
  }
  return opposite;
}

}  // namespace deltaq::server
