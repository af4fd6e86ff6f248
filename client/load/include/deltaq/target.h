#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/ids.h"
#include "deltaq/target_rules.h"
#include "deltaq/v1/requests.pb.h"

namespace deltaq {

using SourceViews = google::protobuf::RepeatedPtrField<v1::SourceView>;

// Where a Loader puts one subscription's records. For them to count exactly
// once, a target must store rows and checkpoint in one transaction, and allow
// one such transaction at a time.
//
// A request is: Prepare, Begin, Start, any number of Merge and Append, and
// Commit. After Begin, Rollback may end it at any point.
class Target {
 public:
  virtual ~Target() = default;

  virtual absl::StatusOr<TargetKind> KindOf(
      const std::string& source) const = 0;

  // Makes room for these fields, outside any transaction, or refuses. `init` is
  // the one whose rows the target must hold, or nullopt if an init follows.
  virtual absl::Status Prepare(const SourceViews& /*views*/,
                               std::optional<RequestId> /*init*/) {
    return absl::OkStatus();
  }

  // Begins a transaction, shuts other loaders out until its end, and returns
  // the stored checkpoint, if there is one.
  virtual absl::StatusOr<std::optional<v1::Checkpoint>> Begin() = 0;

  // Stores the request's end as the checkpoint. If its mode is INIT, also drops
  // the subscription's rows.
  virtual absl::Status Start(const v1::Request& request) = 0;

  // For a dso or a dso-sum.
  virtual absl::Status Merge(const v1::SourceView& view,
                             const NetChanges& changes);

  // For a cube or a psa. The records are in their order.
  virtual absl::Status Append(const v1::SourceView& view,
                              const RecordBatch& records);

  virtual absl::Status Commit() = 0;
  virtual void Rollback() = 0;

  // Whether one of the target's own errors may pass, as a lost connection does.
  // The loader then starts over.
  virtual bool IsTransient(const absl::Status& /*status*/) const {
    return false;
  }
};

}  // namespace deltaq
