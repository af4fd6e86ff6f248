#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/subscription.h"
#include "server/http/odata/links.h"
#include "server/http/odata/service.h"

namespace deltaq::server::odata {

// What one page has of its request.
struct Page {
  PageStart start;
  // The fields to show, beside the key of a tracked request. Empty means all.
  std::vector<std::string> fields;
  // Selections that the queue has not applied.
  std::vector<Range> filter;
  uint64_t skip = 0;
  std::optional<uint64_t> top;
  bool with_count = false;
  // For the header of that name.
  std::string preference_applied;
};

// Sends a page, with the link to the next one or else a tracked request's delta
// link. Returns whether a next page follows.
absl::StatusOr<bool> SendPage(const DataService& service, const Page& page);

// Sends a delta without records, which keeps the token of `request`.
absl::Status SendEmptyDelta(const DataService& service, const Page& page,
                            uint64_t request);

// Returns how many records of the whole request pass the page's filter.
absl::StatusOr<uint64_t> CountRecords(const DataService& service,
                                      const Page& page);

}  // namespace deltaq::server::odata
