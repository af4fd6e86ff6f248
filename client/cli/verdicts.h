#pragma once

// How `verify` and `pipeline verify` show a comparison.

#include <cstddef>
#include <string>

#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/verify/comparison.h"

namespace deltaq::cli {

// The flag --limit, for each `thing` that is compared, and its value.
Flag DifferenceLimitFlag(std::string_view thing);
size_t DifferenceLimit(const Invocation& call);

// Returns the counts and totals under `title`, the differences, and a line that
// says whether the two sides are equal.
std::string VerdictText(const std::string& title,
                        const verify::Verdict& verdict, Position position);

// Returns the members "rows", "totals", "differing_keys" and "differences".
Json::Members VerdictMembers(const verify::Verdict& verdict);

}  // namespace deltaq::cli
