#pragma once

#include <map>
#include <string>

#include "storage/leases.h"

namespace deltaq::server {

// Maps source systems to the addresses of their owners.
using Assignments = std::map<std::string, std::string>;

// Both functions assign the source systems of one database. `elsewhere` has the
// systems of the other databases, which count towards their owners' shares.

// Assigns each source system that has no owner to the server with the fewest
// systems. Servers that see the same rosters reach the same result.
Assignments AssignUnowned(const storage::Roster& roster,
                          const Assignments& elsewhere);

// Gives one source system away if `self` has the most, and another server has
// at least two fewer. It is the first by name in all databases, so one system
// changes hands at a time, and only towards an even spread. A system that is
// moving to another database keeps its owner.
Assignments Rebalance(const storage::Roster& roster,
                      const Assignments& elsewhere, const std::string& self);

}  // namespace deltaq::server
