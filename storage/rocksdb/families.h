#pragma once

// How the keys of the Store lie in RocksDB: each area in a column family, and
// each key behind its source system's name and that name's length. The store's
// own keys begin with a zero byte, and lie in the catalog.

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "storage/store.h"

namespace deltaq::storage {

// The catalog holds the tally and comes last, because recovery enters the
// families into the manifest in this order: a manifest that loses its tail then
// loses the tally first.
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
inline constexpr std::string_view kTallyKey("\0t", 2);
// Followed by the name of a source system.
inline constexpr std::string_view kSystemKeys("\0s", 2);
inline constexpr std::string_view kAfterAllKeys = "\xff";

inline std::string SystemPrefix(std::string_view system) {
  return static_cast<char>(system.size()) + std::string(system);
}

}  // namespace deltaq::storage
