#include "server/delivery/adjustment.h"

#include "base/try.h"
#include "model/rules/images.h"
#include "server/state/row_editor.h"

namespace deltaq::server {

absl::StatusOr<Adjustment> Adjustment::Make(const stored::Request::Part& part,
                                            const Schema& schema) {
  const stored::ViewChange::Adjustment& stored = part.change().adjustment();
  Adjustment adjustment;
  DQ_ASSIGN(adjustment.old_selection_,
            Selection::Compile(schema, FromStored(stored.old_selections())));
  DQ_ASSIGN(
      adjustment.new_selection_,
      Selection::Compile(schema, FromStored(part.subscribed().selections())));
  for (const std::string& name : stored.resent_fields()) {
    if (const std::optional<size_t> field = schema.Find(name)) {
      adjustment.resent_fields_.push_back(*field);
    }
  }
  return adjustment;
}

RecordBatch Adjustment::ImagesFor(const RecordBatch& rows) const {
  RecordBatch images(rows.schema_ptr());
  std::vector<Value> before;
  std::vector<Value> after;
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool was_selected = old_selection_.Matches(rows, row);
    const bool is_selected = new_selection_.Matches(rows, row);
    ReadRecord(rows, row, /*negate=*/true, before);
    ReadRecord(rows, row, /*negate=*/false, after);
    bool gains_a_value = false;
    for (const size_t field : resent_fields_) {
      gains_a_value = gains_a_value || !IsNull(before[field]);
      before[field] = Null{};
    }
    if (was_selected && is_selected && gains_a_value) {
      images.Add(RecordMode::kBefore, before);
      images.Add(RecordMode::kAfter, after);
    } else if (was_selected && !is_selected) {
      images.Add(RecordMode::kReverse, before);
    } else if (!was_selected && is_selected) {
      images.Add(RecordMode::kNew, after);
    }
  }
  ApplyFactors(images);
  return images;
}

}  // namespace deltaq::server
