#include "deltaq/target.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_split.h"
#include "deltaq/errors.h"

namespace deltaq {
namespace {

// The payload holds names of DataSources, each followed by a newline.
constexpr const char* kSourcesToReloadMark = "deltaq/load/sources-to-reload";

}  // namespace

absl::Status WithSourceToReload(absl::Status error, const std::string& source) {
  absl::Cord sources =
      error.GetPayload(kSourcesToReloadMark).value_or(absl::Cord());
  sources.Append(source + "\n");
  error.SetPayload(kSourcesToReloadMark, std::move(sources));
  return error;
}

std::vector<std::string> SourcesToReload(const absl::Status& error) {
  const std::string sources(
      error.GetPayload(kSourcesToReloadMark).value_or(absl::Cord()));
  return absl::StrSplit(sources, '\n', absl::SkipEmpty());
}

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
