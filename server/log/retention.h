#pragma once

// Retention runs from the time when the last subscription confirmed a record. A
// DataSource keeps a thinned-out list of such times, and so errs towards
// keeping.

#include "absl/time/time.h"
#include "deltaq/ids.h"
#include "server/format/stored.pb.h"

namespace deltaq::server {

// By `time`, every subscription had confirmed through `position`.
struct Confirmation {
  Position position{};
  absl::Time time;
};

// Adds the latest confirmation to the list unless the list has one nearly as
// new, and takes out those that are due. Returns how far records may be
// removed.
Position AdvanceRetention(Confirmation latest, absl::Duration retention,
                          absl::Time now, stored::Confirmations& list);

// Call this when a pointer moves back to `position`.
void ForgetConfirmationsAfter(Position position, stored::Confirmations& list);

}  // namespace deltaq::server
