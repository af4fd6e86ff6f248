#include "server/cluster/placement.h"

#include <algorithm>
#include <cstddef>

namespace deltaq::server {
namespace {

// The number of systems that each live server owns.
using SystemCounts = std::map<std::string, size_t>;
constexpr auto kSystemCount = &SystemCounts::value_type::second;

SystemCounts CountSystems(const storage::Roster& roster,
                          const Assignments& elsewhere) {
  SystemCounts counts;
  for (const std::string& server : roster.servers) {
    counts[server] = 0;
  }
  for (const auto& [system, owner] : roster.owners) {
    if (!owner.empty()) {
      ++counts[owner];
    }
  }
  for (const auto& [system, owner] : elsewhere) {
    // Both rosters may show a system that has just moved.
    if (counts.contains(owner) && !roster.owners.contains(system)) {
      ++counts[owner];
    }
  }
  return counts;
}

}  // namespace

Assignments AssignUnowned(const storage::Roster& roster,
                          const Assignments& elsewhere) {
  SystemCounts counts = CountSystems(roster, elsewhere);
  Assignments assignments;
  for (const auto& [system, owner] : roster.owners) {
    if (owner.empty() && !counts.empty()) {
      const auto fewest = std::ranges::min_element(counts, {}, kSystemCount);
      assignments[system] = fewest->first;
      ++fewest->second;
    }
  }
  return assignments;
}

Assignments Rebalance(const storage::Roster& roster,
                      const Assignments& elsewhere, const std::string& self) {
  const SystemCounts counts = CountSystems(roster, elsewhere);
  const auto most = std::ranges::max_element(counts, {}, kSystemCount);
  const auto fewest = std::ranges::min_element(counts, {}, kSystemCount);
  if (counts.empty() || most->first != self ||
      most->second < fewest->second + 2) {
    return {};
  }
  const auto is_own = [&](const auto& entry) { return entry.second == self; };
  const auto given = std::ranges::find_if(roster.owners, is_own);
  const auto rival = std::ranges::find_if(elsewhere, is_own);
  if (given == roster.owners.end() ||
      roster.departures.contains(given->first) ||
      (rival != elsewhere.end() && rival->first <= given->first)) {
    return {};
  }
  return {{given->first, fewest->first}};
}

}  // namespace deltaq::server
