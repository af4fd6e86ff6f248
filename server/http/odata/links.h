#pragma once

// What the links of a page carry. The gateway remembers nothing between
// requests, so a link works on any server, after a restart, and any number of
// times.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace deltaq::server::odata {

// A delta token names the request that it ends. That id is a time, so the token
// looks like SAP's: D20260914154609_000019000.
std::string DeltaTokenOf(uint64_t request);
// Takes the token with or without quotes.
std::optional<uint64_t> RequestOfDeltaToken(std::string_view token);

// Where a page begins. It travels as the $skiptoken.
struct PageStart {
  static std::optional<PageStart> Parse(std::string_view text);
  std::string ToString() const;
  bool operator==(const PageStart&) const = default;

  // The request is an init or a delta, and not a full extraction.
  bool is_tracked = false;
  uint64_t request = 0;
  uint64_t page_size = 0;
  // The page begins this many records after the cursor.
  uint64_t offset = 0;
  std::string cursor;
};

}  // namespace deltaq::server::odata
