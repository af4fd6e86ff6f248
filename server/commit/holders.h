#pragma once

// Which subscriptions keep which records from being cleaned up.

#include <string>
#include <utility>
#include <vector>

#include "server/commit/catalog.h"
#include "server/log/retention.h"

namespace deltaq::server {

// The subscriptions of one DataSource.
struct Holders {
  void Add(const Subscriber& subscriber, const Source& source,
           bool reads_whole_queue);

  // What the slowest has not confirmed or, without one, all that is retained.
  stored::Totals Held(const stored::Queue& queue) const;

  // The slowest, and then the others that need the same records.
  std::vector<std::string> FurthestBehind(const stored::Queue& queue) const;

  std::vector<std::string> subscriptions;
  // For each that needs records, how many of the queue's LUWs it is past.
  std::vector<std::pair<std::string, uint64_t>> passed_luws;
  // Of those that need records, the one that is furthest behind, if any.
  std::string slowest;
  // What all of those have confirmed.
  Confirmation confirmed{.time = absl::UnixEpoch()};
  stored::Totals totals;
};

// Returns the holders of each DataSource that has subscriptions.
ByName<Holders> FindHolders(const Catalog& catalog);

// Returns a sentence on who keeps the most data, and what to do about it.
std::string DescribeLargestHold(const Catalog& catalog);

}  // namespace deltaq::server
