#include "deltaq/target.h"

#include "deltaq/errors.h"

namespace deltaq {

absl::Status Target::Merge(const v1::SourceView& /*view*/,
                           const NetChanges& /*changes*/) {
  return Error(Reason::kUnsupported, "this target is no dso or dso-sum");
}

absl::Status Target::Append(const v1::SourceView& /*view*/,
                            const RecordBatch& /*records*/) {
  return Error(Reason::kUnsupported, "this target is no cube or psa");
}

}  // namespace deltaq
