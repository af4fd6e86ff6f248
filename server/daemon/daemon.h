#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/daemon/addresses.h"
#include "server/daemon/config.h"
#include "storage/postgres_store.h"

namespace deltaq::server {

// Opens the store, prints the ready line, and serves until SIGTERM or SIGINT.
absl::Status Serve(const Config& config, const ListenAddresses& addresses);

// Repairs the RocksDB store and cuts off every subscription. Returns the folder
// that keeps the files as they were.
absl::StatusOr<std::filesystem::path> Salvage(const Config& config);

// Copies the RocksDB store into the PostgreSQL database at `url`.
absl::StatusOr<storage::Copied> MoveUp(const Config& config,
                                       const std::string& url);

}  // namespace deltaq::server
