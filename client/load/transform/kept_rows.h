#pragma once

// Writes to the tables that keep a row after the source has changed or deleted
// it: a history, and a dso that marks deleted rows.
//
// Each `rows` has the mapping's table schema, and only new images, after images
// and deletions. They look like current rows: not closed, and not deleted.

#include "client/load/tables/sql_target.h"
#include "client/load/transform/mapping.h"

namespace deltaq::load {

// The request that closes versions.
struct Closer {
  RequestId request{};
  // How many rows it has brought before these.
  uint64_t preceding = 0;
  // The table has no current version of any key that is yet to come.
  bool finds_none = false;
};

// Several changes of a key with the same stamp give one version, since nobody
// could see those in between. A change request may have the position of the LUW
// before it, but not its time.
absl::Status WriteVersions(SqlTarget& target, const Mapping& mapping,
                           const Closer& closer, const RecordBatch& rows);

// Closes every current version. Returns whether the table has any version.
absl::StatusOr<bool> CloseAllVersions(SqlTarget& target, const Mapping& mapping,
                                      RequestId request, const Value& time);

// Returns whether a current version has a value in a field that the view's
// change clears.
absl::StatusOr<bool> HasClearedValues(SqlTarget& target,
                                      const Mapping& mapping);

// A deleted row keeps its last values.
absl::Status WriteMarkingDeleted(SqlTarget& target, const Mapping& mapping,
                                 const RecordBatch& rows);

}  // namespace deltaq::load
