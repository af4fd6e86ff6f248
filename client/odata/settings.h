#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/toml/toml_table.h"
#include "client/odata/address.h"

namespace deltaq::odata {

// How an entity set is read. docs/odata-reading.md describes each key.
struct Settings {
  Address address;
  // If empty, DELTAQ_ODATA_CA_FILE applies, or else the system's authorities.
  std::string ca_file;
  uint64_t page_size = 5000;
  // For one page, with all its redirects and waits.
  absl::Duration page_timeout = absl::Minutes(10);
};

// The keys that a job file and a pipeline's [source] have beside the URL.
inline constexpr auto kSettingKeys =
    std::to_array<std::string_view>({"ca_file", "page_size", "page_timeout"});

// Reads those keys, and the URL under `url_key`. Paths start at `folder`.
absl::StatusOr<Settings> ReadSettings(const TomlTable& table,
                                      std::string_view url_key,
                                      const std::filesystem::path& folder);

// Fails if the table has one of those keys. Call it if the URL is another kind.
absl::Status RefuseSettings(const TomlTable& table);

}  // namespace deltaq::odata
