#include "deltaq/target.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_split.h"
#include "base/try.h"
#include "deltaq/errors.h"

namespace deltaq {
namespace {

// The payload holds names of DataSources, each followed by a newline.
constexpr const char* kSourcesToReloadMark = "deltaq/load/sources-to-reload";
constexpr const char* kReloadDueMark = "deltaq/load/reload-due";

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

absl::Status WithReloadDue(absl::Status error) {
  error.SetPayload(kReloadDueMark, absl::Cord());
  return error;
}

bool IsReloadDue(const absl::Status& error) {
  return error.GetPayload(kReloadDueMark).has_value();
}

absl::Status Target::TakeRecords(const v1::SourceView& view,
                                 const RecordBatch& records) {
  DQ_ASSIGN(const TargetKind kind, KindOf(view.source()));
  if (kind == TargetKind::kHistory) {
    return Error(Reason::kUnsupported,
                 "this target does not implement TakeRecords, which a history "
                 "needs");
  }
  if (!HasKey(kind)) {
    return Append(view, records);
  }
  DQ_ASSIGN(const std::vector<NetChanges> steps, NetByKey(records, kind));
  for (const NetChanges& changes : steps) {
    DQ_TRY(Merge(view, changes));
  }
  return absl::OkStatus();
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
