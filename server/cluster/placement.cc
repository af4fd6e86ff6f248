#include "server/cluster/placement.h"

#include <algorithm>
#include <cstddef>

namespace deltaq::server {
namespace {

// The number of systems that each live server owns.
using Shares = std::map<std::string, size_t>;
constexpr auto kShareSize = &Shares::value_type::second;

Shares SharesOf(const storage::Roster& roster) {
  Shares shares;
  for (const std::string& server : roster.servers) {
    shares[server] = 0;
  }
  for (const auto& [system, owner] : roster.owners) {
    if (!owner.empty()) {
      ++shares[owner];
    }
  }
  return shares;
}

}  // namespace

Moves PlaceOrphans(const storage::Roster& roster) {
  Shares shares = SharesOf(roster);
  Moves moves;
  for (const auto& [system, owner] : roster.owners) {
    if (owner.empty() && !shares.empty()) {
      const auto fewest = std::ranges::min_element(shares, {}, kShareSize);
      moves[system] = fewest->first;
      ++fewest->second;
    }
  }
  return moves;
}

Moves ShedOne(const storage::Roster& roster, const std::string& self) {
  const Shares shares = SharesOf(roster);
  const auto most = std::ranges::max_element(shares, {}, kShareSize);
  const auto fewest = std::ranges::min_element(shares, {}, kShareSize);
  if (shares.empty() || most->first != self ||
      most->second < fewest->second + 2) {
    return {};
  }
  const auto given = std::ranges::find_if(
      roster.owners, [&](const auto& entry) { return entry.second == self; });
  return {{given->first, fewest->first}};
}

}  // namespace deltaq::server
