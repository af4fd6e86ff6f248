#include "model/rules/inversion.h"

#include "model/batch/internals.h"

namespace deltaq {
namespace {

bool HasNegativeFactor(RecordMode mode) {
  return mode == RecordMode::kBefore || mode == RecordMode::kReverse ||
         mode == RecordMode::kNegativeAfter;
}

void NegateInPlace(Column& column, size_t record) {
  internal::Words& words = Internals::words(column);
  const Int128 negated = -column.number(record);
  if (Internals::layout(column) == Internals::Layout::kWide) {
    words[2 * record] = static_cast<int64_t>(negated);
    words[2 * record + 1] = static_cast<int64_t>(negated >> 64);
  } else {
    words[record] = static_cast<int64_t>(negated);
  }
}

}  // namespace

void ApplyFactors(RecordBatch& batch) {
  for (const size_t field : batch.schema().key_figures()) {
    if (!batch.schema()[field].inversion) {
      continue;
    }
    for (size_t record = 0; record < batch.size(); ++record) {
      if (HasNegativeFactor(batch.mode(record))) {
        NegateInPlace(Internals::columns(batch)[field], record);
      }
    }
  }
}

RecordMode DeliveredMode(RecordMode pushed) {
  switch (pushed) {
    case RecordMode::kNegativeAfter:
      return RecordMode::kAfter;
    case RecordMode::kNegativeBefore:
      return RecordMode::kBefore;
    case RecordMode::kNegativeReverse:
      return RecordMode::kReverse;
    default:
      return pushed;
  }
}

}  // namespace deltaq
