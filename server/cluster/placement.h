#pragma once

#include <map>
#include <string>

#include "storage/leases.h"

namespace deltaq::server {

// The new owner of each source system that should get one.
using Moves = std::map<std::string, std::string>;

// Gives each system without an owner to the server that has the fewest. Servers
// that see the same roster decide alike.
Moves PlaceOrphans(const storage::Roster& roster);

// Gives one system away if `self` has the most, and another server has at least
// two fewer. So one system moves at a time, and only towards an even spread.
Moves ShedOne(const storage::Roster& roster, const std::string& self);

}  // namespace deltaq::server
