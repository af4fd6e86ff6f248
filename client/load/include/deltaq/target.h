#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/consumer.h"
#include "deltaq/ids.h"
#include "deltaq/target_rules.h"
#include "deltaq/v1/requests.pb.h"

namespace deltaq {

using SourceViews = google::protobuf::RepeatedPtrField<v1::SourceView>;

// Where a Loader puts one subscription's records. For them to count exactly
// once, a target must store rows and checkpoint in one transaction, and allow
// one such transaction at a time.
//
// A request is: Prepare, Begin, Start, any number of TakeRecords, and
// Commit. After Begin, Rollback may end it at any point.
class Target {
 public:
  virtual ~Target() = default;

  // Returns the kind of target that a DataSource is loaded into.
  virtual absl::StatusOr<TargetKind> KindOf(
      const std::string& source) const = 0;

  // Creates or alters storage for the views' fields, outside any transaction.
  // Before a delta, `init` names the init whose rows the target must hold.
  // Before an init, it is nullopt.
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

  // Returns how a request with these views is to be read. A target that asks
  // for stamps gets every change, unless the loader is told to net them.
  virtual ReadOptions ReadOptionsFor(const SourceViews& /*views*/) const {
    return {};
  }

  // Takes a package of records as it was delivered. Most targets leave this as
  // it is, and so get Merge or Append.
  virtual absl::Status TakeRecords(const v1::SourceView& view,
                                   const RecordBatch& records);

  // Applies netted changes to a dso or a dso-sum.
  virtual absl::Status Merge(const v1::SourceView& view,
                             const NetChanges& changes);

  // Appends records, which come in their order, to a cube or a psa.
  virtual absl::Status Append(const v1::SourceView& view,
                              const RecordBatch& records);

  virtual absl::Status Commit() = 0;
  virtual void Rollback() = 0;

  // Returns how many rows of each DataSource the target has set aside instead
  // of loading them. It is called outside any transaction.
  virtual absl::StatusOr<std::map<std::string, uint64_t>> CountSetAside() {
    return std::map<std::string, uint64_t>();
  }

  // Returns whether an error of this target is temporary, as a lost connection
  // is. The loader then starts over.
  virtual bool IsTransient(const absl::Status& /*status*/) const {
    return false;
  }

  // Returns whether the target can follow an altered subscription or
  // DataSource. If not, the loader fails with SUBSCRIPTION_CHANGED, and a reset
  // and a new init are needed.
  //
  // If so, it may get a request whose `changes` is set, without a Prepare. Its
  // Start must then do what the `change` of each view says: see ViewChange in
  // requests.proto. The end of such a request names a new init. The request may
  // be replaced by another one until it is committed.
  virtual bool FollowsChanges() const { return false; }
};

// A target that has lost the rows of a DataSource names it in its error, with
// one call for each. Consumer::Reload of those DataSources mends the target.
absl::Status WithSourceToReload(absl::Status error, const std::string& source);
// Returns the DataSources that an error names in that way, if any.
std::vector<std::string> SourcesToReload(const absl::Status& error);

// Marks such an error as one that is no accident: the target needs the rows in
// another shape. The loader then asks for the reload itself.
absl::Status WithReloadDue(absl::Status error);
bool IsReloadDue(const absl::Status& error);

}  // namespace deltaq
