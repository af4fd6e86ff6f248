#include "server/daemon/config.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/daemon/config_table.h"
#include "server/daemon/log.h"

namespace deltaq::server {
namespace {

void ReadLimits(ConfigTable& table, Config& config) {
  constexpr uint64_t kMiB = uint64_t{1} << 20;
  // A package is up to a step and a record, and a stock client takes 4 MiB.
  Limits& limits = config.limits;
  table.Bytes("max_record_bytes", limits.max_record_bytes, 1, 2 * kMiB);
  table.Bytes("step_bytes", limits.step_bytes, 1, kMiB);
  table.Bytes("max_message_bytes", limits.max_message_bytes, 1, 1024 * kMiB);
  table.Bytes("max_luw_bytes", limits.max_luw_bytes);
  table.Count("max_fields", limits.max_fields);
  table.Count("max_sources", limits.max_sources);
  table.Count("max_subscriptions", limits.max_subscriptions);
  table.Count("max_selections", limits.max_selections);
  table.Count("max_full_requests", limits.max_full_requests);
  table.Count("request_history", limits.request_history);
  table.Duration("luw_name_window", limits.luw_name_window);
  table.Duration("full_request_lifetime", limits.full_request_lifetime);

  table.Count("max_systems", config.max_systems);
  table.Bytes("max_working_bytes", config.max_working_bytes);
  table.Duration("extractor_time_limit", config.extractor_time_limit);

  RpcLimits& rpc = config.rpc_limits;
  table.Count("max_streams", rpc.max_streams);
  table.Count("max_reads", rpc.max_reads);
  table.Count("max_calls", rpc.max_calls);
  table.Bytes("max_received_bytes", rpc.max_received_bytes, 1, kMiB * kMiB);
}

void ReadRocksDb(ConfigTable& table, storage::RocksDbOptions& options) {
  table.Bytes("reserve_bytes", options.reserve_bytes, 0);
  table.Bytes("memory_bytes", options.memory_bytes);
  if (uint64_t max_bytes = 0; table.Bytes("max_bytes", max_bytes)) {
    options.max_bytes = max_bytes;
  }
}

void ReadTls(ConfigTable& table, TlsSettings& tls) {
  table.FileContent("certificate", tls.certificate_chain);
  table.FileContent("key", tls.private_key);
  table.FileContent("client_ca", tls.client_authorities);
  if (const absl::Status usable = CheckTls(tls); !usable.ok()) {
    table.Refuse("", MessageOf(usable));
  }
}

std::vector<Role> ReadRoles(ConfigTable& table) {
  std::vector<std::string> names;
  table.Texts("roles", names);
  std::vector<Role> roles;
  for (const std::string& name : names) {
    const auto* found = std::ranges::find(kRoleNames, name);
    if (found != kRoleNames.end()) {
      roles.push_back(static_cast<Role>(found - kRoleNames.begin()));
    }
  }
  if (roles.empty() || roles.size() != names.size()) {
    table.Refuse("roles", fmt::format("tokens.roles must list some of {}",
                                      fmt::join(kRoleNames, ", ")));
  }
  return roles;
}

void ReadScopes(ConfigTable& table, Caller& caller) {
  table.Texts("systems", caller.systems.patterns);
  const bool sources = table.Texts("sources", caller.sources.patterns);
  const bool subscriptions =
      table.Texts("subscriptions", caller.subscriptions.patterns);
  // Either kind of name leads to records, so a token that is limited in one
  // must not get all of the other by default.
  if (sources != subscriptions) {
    (sources ? caller.subscriptions : caller.sources).patterns.clear();
  }
}

void ReadToken(ConfigTable& table, Tokens& tokens) {
  Caller caller;
  if (!table.Text("name", caller.name)) {
    table.Refuse("name", "a token needs a name, which the log will show");
  }
  caller.roles = ReadRoles(table);
  ReadScopes(table, caller);

  std::string secret;
  if (table.Text("secret", secret) ==
      table.FileContent("secret_file", secret)) {
    table.Refuse("secret", "a token needs either secret or secret_file");
  }
  absl::StripAsciiWhitespace(&secret);
  if (const absl::Status added = tokens.Add(secret, std::move(caller));
      !added.ok()) {
    table.Refuse("secret", MessageOf(added));
  }
}

void ReadTop(ConfigTable& top, Config& config) {
  const bool has_data = top.Path("data", config.rocksdb.directory);
  if (top.Text("store", config.store) && has_data) {
    top.Refuse("store", "give either data or store, not both");
  }
  top.Text("listen", config.listen);
  top.Text("http", config.http);
  top.Text("advertise", config.advertise);
  top.Texts("http_hosts", config.http_hosts);
  top.Switch("allow_insecure", config.allow_insecure);
  top.Count("threads", config.threads, 256);

  top.Table("log", [&](ConfigTable& table) {
    table.Choice("format", kLogFormats, config.log_format);
    table.Choice("level", kLogLevels, config.log_level);
  });
  top.Table("limits", [&](ConfigTable& table) { ReadLimits(table, config); });
  top.Table("rocksdb",
            [&](ConfigTable& table) { ReadRocksDb(table, config.rocksdb); });
  top.Table("tls",
            [&](ConfigTable& table) { ReadTls(table, config.tls.emplace()); });
  top.Tables("tokens",
             [&](ConfigTable& table) { ReadToken(table, config.tokens); });
}

}  // namespace

absl::StatusOr<Config> ReadConfig(const std::filesystem::path& file) {
  Config config;
  DQ_TRY(ConfigTable::ReadFile(
      file, [&](ConfigTable& top) { ReadTop(top, config); }));
  return config;
}

}  // namespace deltaq::server
