#include "server/cluster/placement.h"

#include <algorithm>
#include <cstddef>

namespace deltaq::server {
namespace {

// The number of systems that each live server owns.
using SystemCounts = std::map<std::string, size_t>;
constexpr auto kSystemCount = &SystemCounts::value_type::second;

SystemCounts CountSystems(const storage::Roster& roster) {
  SystemCounts counts;
  for (const std::string& server : roster.servers) {
    counts[server] = 0;
  }
  for (const auto& [system, owner] : roster.owners) {
    if (!owner.empty()) {
      ++counts[owner];
    }
  }
  return counts;
}

}  // namespace

Assignments AssignUnowned(const storage::Roster& roster) {
  SystemCounts counts = CountSystems(roster);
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

Assignments Rebalance(const storage::Roster& roster, const std::string& self) {
  const SystemCounts counts = CountSystems(roster);
  const auto most = std::ranges::max_element(counts, {}, kSystemCount);
  const auto fewest = std::ranges::min_element(counts, {}, kSystemCount);
  if (counts.empty() || most->first != self ||
      most->second < fewest->second + 2) {
    return {};
  }
  const auto given = std::ranges::find_if(
      roster.owners, [&](const auto& entry) { return entry.second == self; });
  return {{given->first, fewest->first}};
}

}  // namespace deltaq::server
