#pragma once

// The names of the subscriptions that OData clients make for themselves. Each
// begins with its token's name, which is how the role odata knows its own.

#include <string>
#include <string_view>

#include "server/access/caller.h"

namespace deltaq::server {

// Returns a valid name, such as odata-TOKEN-USER-SOURCE, that differs for any
// other token, user or DataSource. It leaves room for five more characters.
std::string ODataSubscriptionName(const Caller& caller, std::string_view user,
                                  std::string_view source);

bool IsODataSubscriptionOf(const Caller& caller, std::string_view name);

}  // namespace deltaq::server
