#include "model/batch/unchanged.h"

#include <algorithm>

#include "model/batch/internals.h"

namespace deltaq {
namespace {

ValueSource SourceOfMark(Internals::Mark mark) {
  switch (mark) {
    case Internals::Mark::kUnchanged:
      return ValueSource::kStoredRow;
    case Internals::Mark::kUnchangedInMovedRow:
      return ValueSource::kDeletedRow;
    default:
      return ValueSource::kRecord;
  }
}

}  // namespace

ValueSource SourceOfValue(const RecordBatch& batch, size_t record,
                          size_t field) {
  const auto& marks = Internals::marks(batch.column(field));
  return marks.empty() ? ValueSource::kRecord : SourceOfMark(marks[record]);
}

std::vector<size_t> FieldsWithUnchangedValues(const RecordBatch& batch) {
  const auto is_unchanged = [](Internals::Mark mark) {
    return SourceOfMark(mark) != ValueSource::kRecord;
  };
  std::vector<size_t> fields;
  for (size_t field = 0; field < batch.schema().size(); ++field) {
    if (std::ranges::any_of(Internals::marks(batch.column(field)),
                            is_unchanged)) {
      fields.push_back(field);
    }
  }
  return fields;
}

}  // namespace deltaq
