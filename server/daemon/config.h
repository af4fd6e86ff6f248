#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/access/tls.h"
#include "server/access/tokens.h"
#include "server/cluster/systems.h"
#include "server/engine/engine.h"
#include "server/service/quotas.h"
#include "storage/rocksdb_store.h"

namespace deltaq::server {

// Everything that deltaqd can be told. docs/configuration.md describes it.
struct Config {
  // The store is in `rocksdb.directory`, or at the PostgreSQL URLs in `store`,
  // which have spaces between them.
  storage::RocksDbOptions rocksdb;
  std::string store;

  std::string listen = "127.0.0.1:7407";
  std::string http = "127.0.0.1:7408";
  // Empty if there is no gateway.
  std::string gateway;
  std::string advertise;
  std::vector<std::string> http_hosts;

  bool allow_insecure = false;
  std::optional<TlsSettings> tls;
  Tokens tokens;

  std::string log_format = "text";
  std::string log_level = "info";

  size_t threads = 8;
  Limits limits;
  CallLimits call_limits;
  size_t max_systems = SystemsOptions().max_systems;
  // memory.h says what becomes of these two.
  std::optional<uint64_t> memory_bytes;
  std::optional<uint64_t> rocksdb_memory_bytes;
  size_t max_working_bytes = size_t{256} << 20;
  absl::Duration extractor_time_limit = absl::Minutes(10);
  // A daily load may be two hours late.
  absl::Duration max_age = absl::Hours(26);
};

// Reads a TOML file, and the keys and secrets that it names. An error names the
// line and the key, and never quotes a value.
absl::StatusOr<Config> ReadConfig(const std::filesystem::path& file);

}  // namespace deltaq::server
