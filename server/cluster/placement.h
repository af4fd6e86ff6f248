#pragma once

#include <map>
#include <string>

#include "storage/leases.h"

namespace deltaq::server {

// Maps source systems to the addresses of their new owners.
using Assignments = std::map<std::string, std::string>;

// Assigns each source system that has no owner to the server with the fewest
// systems. Servers that see the same roster reach the same result.
Assignments AssignUnowned(const storage::Roster& roster);

// Gives one source system away if `self` has the most, and another server has
// at least two fewer. One system therefore moves at a time, and only towards an
// even spread.
Assignments Rebalance(const storage::Roster& roster, const std::string& self);

}  // namespace deltaq::server
