#include "deltaq/target.h"

#include "deltaq/errors.h"

namespace deltaq {

absl::Status Target::Merge(const v1::SourceView& /*view*/,
                           const NetChanges& /*changes*/) {
  return Error(
      Reason::kUnsupported,
      "this target does not implement Merge, which a dso or dso-sum needs");
}

absl::Status Target::Append(const v1::SourceView& /*view*/,
                            const RecordBatch& /*records*/) {
  return Error(
      Reason::kUnsupported,
      "this target does not implement Append, which a cube or psa needs");
}

}  // namespace deltaq
