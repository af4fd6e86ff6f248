#pragma once

// How a Store's keys map to RocksDB. Each area is a column family. Each key
// gets a prefix: the length of its source system's name, and then that name.
// The store's own keys begin with a zero byte, and are in the catalog.

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "storage/store.h"

namespace deltaq::storage {

// The catalog holds the commit count and comes last, because recovery enters
// the families into the manifest in this order: a manifest that loses its tail
// then loses the commit count first.
enum Family : size_t { kLogFamily, kRowsFamily, kCatalogFamily };
inline constexpr std::array kFamilies = {kLogFamily, kRowsFamily,
                                         kCatalogFamily};

inline Family FamilyOf(std::string_view key) {
  if (key.starts_with(static_cast<char>(Area::kLog))) {
    return kLogFamily;
  }
  return key.starts_with(static_cast<char>(Area::kRows)) ? kRowsFamily
                                                         : kCatalogFamily;
}

inline constexpr size_t kMaxSystemBytes = 254;
inline constexpr std::string_view kCommitCountKey("\0t", 2);
// Each source system has a key that consists of this prefix and its name.
inline constexpr std::string_view kSystemKeys("\0s", 2);
inline constexpr std::string_view kAfterAllKeys = "\xff";

inline std::string SystemPrefix(std::string_view system) {
  return static_cast<char>(system.size()) + std::string(system);
}

}  // namespace deltaq::storage
