#include "server/daemon/config.h"

#include <algorithm>
#include <functional>

#include "absl/strings/ascii.h"
#include "base/toml/toml_table.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/daemon/log.h"

namespace deltaq::server {
namespace {

// A key of a table, and the function that stores its value in the Config.
struct Setting {
  std::string_view key;
  std::function<absl::Status(const TomlTable&)> store;
};

// Refuses other keys first, since a misspelt key explains a missing one. A key
// that is absent keeps its default.
absl::Status ReadSettings(const TomlTable& table,
                          const std::vector<Setting>& settings) {
  std::vector<std::string_view> keys(settings.size());
  std::ranges::transform(settings, keys.begin(), &Setting::key);
  DQ_TRY(table.AllowOnly(keys));
  for (const Setting& setting : settings) {
    if (table.Has(setting.key)) {
      DQ_TRY(setting.store(table));
    }
  }
  return absl::OkStatus();
}

// Stores what `read(table, key, arguments...)` returns.
Setting BindKey(std::string_view key, auto& target, auto read,
                auto... arguments) {
  return {key, [=, &target](const TomlTable& table) -> absl::Status {
            DQ_ASSIGN(target, std::invoke(read, table, key, arguments...));
            return absl::OkStatus();
          }};
}

absl::StatusOr<std::string> FilledText(const TomlTable& table,
                                       std::string_view key) {
  const absl::StatusOr<std::string> text = table.Text(key);
  return text.ok() && text->empty() ? table.MustBe(key, "some text in quotes")
                                    : text;
}

// A relative path starts at the configuration file's folder.
absl::StatusOr<std::filesystem::path> PathAt(const TomlTable& table,
                                             std::string_view key) {
  DQ_ASSIGN(const std::string path, FilledText(table, key));
  return std::filesystem::path(table.file_name()).parent_path() / path;
}

absl::StatusOr<std::string> ContentOfFileAt(const TomlTable& table,
                                            std::string_view key) {
  DQ_ASSIGN(const std::filesystem::path path, PathAt(table, key));
  const absl::StatusOr<std::string> content = ReadSettingsFile(path);
  if (!content.ok()) {
    return table.Problem(key, fmt::format("{}: {}", table.FullName(key),
                                          MessageOf(content.status())));
  }
  return content->empty() ? table.MustBe(key, "a file that is not empty")
                          : content;
}

Setting TextKey(std::string_view key, std::string& target) {
  return BindKey(key, target, FilledText);
}

Setting TextsKey(std::string_view key, std::vector<std::string>& target) {
  return BindKey(key, target, &TomlTable::Texts);
}

Setting CountKey(std::string_view key, uint64_t& target,
                 uint64_t max = TomlTable::kAnyNumber) {
  return BindKey(key, target, &TomlTable::Count, max);
}

Setting BytesKey(std::string_view key, auto& target, uint64_t min = 1,
                 uint64_t max = TomlTable::kAnyNumber) {
  return BindKey(key, target, &TomlTable::Bytes, min, max);
}

Setting DurationKey(std::string_view key, absl::Duration& target) {
  return {key, [key, &target](const TomlTable& table) -> absl::Status {
            DQ_ASSIGN(target,
                      table.Duration(key, target, absl::InfiniteDuration()));
            return target > absl::ZeroDuration()
                       ? absl::OkStatus()
                       : table.MustBe(key, "a duration above 0");
          }};
}

Setting ChoiceKey(std::string_view key,
                  std::span<const std::string_view> choices,
                  std::string& target) {
  return {key, [=, &target](const TomlTable& table) -> absl::Status {
            DQ_ASSIGN(const size_t index,
                      table.Choice(key, {choices.begin(), choices.end()}));
            target = choices[index];
            return absl::OkStatus();
          }};
}

Setting TableKey(std::string_view key, std::vector<Setting> settings) {
  return {key,
          [key, inner = std::move(settings)](
              const TomlTable& parent) -> absl::Status {
            DQ_ASSIGN(const TomlTable table, parent.Table(key));
            return ReadSettings(table, inner);
          }};
}

std::vector<Setting> LimitSettings(Config& config) {
  constexpr uint64_t kMiB = uint64_t{1} << 20;
  Limits& limits = config.limits;
  CallLimits& calls = config.call_limits;
  return {
      // A before and an after image must fit one package of 1 GiB as hex.
      BytesKey("max_record_bytes", limits.max_record_bytes, 1, 128 * kMiB),
      BytesKey("step_bytes", limits.step_bytes, 1, kMiB),
      BytesKey("max_message_bytes", limits.max_message_bytes, 1, 1024 * kMiB),
      BytesKey("max_luw_bytes", limits.max_luw_bytes),
      CountKey("max_fields", limits.max_fields),
      CountKey("max_sources", limits.max_sources),
      CountKey("max_subscriptions", limits.max_subscriptions),
      CountKey("max_selections", limits.max_selections),
      CountKey("max_full_requests", limits.max_full_requests),
      CountKey("request_history", limits.request_history),
      DurationKey("luw_name_window", limits.luw_name_window),
      DurationKey("full_request_lifetime", limits.full_request_lifetime),
      DurationKey("full_request_patience", limits.full_request_patience),
      DurationKey("temporary_subscription_patience",
                  limits.temporary_subscription_patience),

      CountKey("max_systems", config.max_systems),
      BytesKey("max_working_bytes", config.max_working_bytes),
      DurationKey("extractor_time_limit", config.extractor_time_limit),

      CountKey("max_streams", calls.max_streams),
      CountKey("max_reads", calls.max_reads),
      CountKey("max_calls", calls.max_calls),
      BytesKey("max_received_bytes", calls.max_received_bytes, 1, kMiB * kMiB),
      BytesKey("max_sending_bytes", calls.max_sending_bytes),
      BytesKey("max_upload_bytes", calls.max_upload_bytes),
      DurationKey("stall_limit", calls.stall_limit),
  };
}

absl::StatusOr<TlsSettings> ReadTls(const TomlTable& top,
                                    std::string_view key) {
  DQ_ASSIGN(const TomlTable table, top.Table(key));
  TlsSettings tls;
  DQ_TRY(ReadSettings(
      table, {BindKey("certificate", tls.certificate_chain, ContentOfFileAt),
              BindKey("key", tls.private_key, ContentOfFileAt),
              BindKey("client_ca", tls.client_authorities, ContentOfFileAt),
              BindKey("peer_ca", tls.peer_authorities, ContentOfFileAt)}));
  if (const absl::Status usable = CheckTls(tls); !usable.ok()) {
    return top.Problem(key, MessageOf(usable));
  }
  return tls;
}

absl::StatusOr<std::vector<Role>> ReadRoles(
    const TomlTable& table, const std::vector<std::string>& names) {
  std::vector<Role> roles;
  for (const std::string& name : names) {
    const auto* found = std::ranges::find(kRoleNames, name);
    if (found != kRoleNames.end()) {
      roles.push_back(static_cast<Role>(found - kRoleNames.begin()));
    }
  }
  if (roles.empty() || roles.size() != names.size()) {
    return table.Problem("roles",
                         fmt::format("tokens.roles must list some of {}",
                                     fmt::join(kRoleNames, ", ")));
  }
  return roles;
}

absl::Status ReadToken(const TomlTable& table, Tokens& tokens) {
  Caller caller;
  std::vector<std::string> roles;
  std::string secret;
  DQ_TRY(ReadSettings(table,
                      {TextKey("name", caller.name), TextsKey("roles", roles),
                       TextsKey("systems", caller.systems.patterns),
                       TextsKey("sources", caller.sources.patterns),
                       TextsKey("subscriptions", caller.subscriptions.patterns),
                       TextKey("secret", secret),
                       BindKey("secret_file", secret, ContentOfFileAt)}));
  if (caller.name.empty()) {
    return table.Problem("name",
                         "a token needs a name, which the log will show");
  }
  DQ_ASSIGN(caller.roles, ReadRoles(table, roles));
  // Either kind of name leads to records, so a token that is limited in one
  // must not get all of the other by default.
  if (table.Has("sources") != table.Has("subscriptions")) {
    (table.Has("sources") ? caller.subscriptions : caller.sources)
        .patterns.clear();
  }
  if (table.Has("secret") == table.Has("secret_file")) {
    return table.Problem("secret",
                         "a token needs either secret or secret_file");
  }
  absl::StripAsciiWhitespace(&secret);
  const absl::Status added = tokens.Add(secret, std::move(caller));
  return added.ok() ? added : table.Problem("secret", MessageOf(added));
}

absl::StatusOr<Tokens> ReadTokens(const TomlTable& top, std::string_view key) {
  DQ_ASSIGN(const std::vector<TomlTable> tables, top.Tables(key));
  // An empty list would switch access control off, which nobody means by it.
  if (tables.empty()) {
    return top.MustBe(key, "written as [[tokens]]");
  }
  Tokens tokens;
  for (const TomlTable& table : tables) {
    DQ_TRY(ReadToken(table, tokens));
  }
  return tokens;
}

}  // namespace

absl::StatusOr<Config> ReadConfig(const std::filesystem::path& file) {
  DQ_ASSIGN(const TomlTable top,
            TomlTable::Read(file, TomlTable::Content::kSecret));
  Config config;
  DQ_TRY(ReadSettings(
      top,
      {
          BindKey("data", config.rocksdb.directory, PathAt),
          TextKey("store", config.store),
          TextKey("listen", config.listen),
          TextKey("http", config.http),
          TextKey("gateway", config.gateway),
          TextKey("advertise", config.advertise),
          TextsKey("http_hosts", config.http_hosts),
          BindKey("allow_insecure", config.allow_insecure, &TomlTable::Switch),
          CountKey("threads", config.threads, 256),
          BytesKey("memory_bytes", config.memory_bytes),
          TableKey("log", {ChoiceKey("format", kLogFormats, config.log_format),
                           ChoiceKey("level", kLogLevels, config.log_level)}),
          TableKey("limits", LimitSettings(config)),
          TableKey("rocksdb",
                   {BytesKey("reserve_bytes", config.rocksdb.reserve_bytes, 0),
                    BytesKey("memory_bytes", config.rocksdb_memory_bytes),
                    BytesKey("max_bytes", config.rocksdb.max_bytes)}),
          BindKey("tls", config.tls, ReadTls),
          BindKey("tokens", config.tokens, ReadTokens),
      }));
  if (top.Has("data") && top.Has("store")) {
    return top.Problem("store", "give either data or store, not both");
  }
  if (config.memory_bytes &&
      config.rocksdb_memory_bytes >= config.memory_bytes) {
    return top.MustBe("memory_bytes",
                      "more than rocksdb.memory_bytes, which is a part of it");
  }
  // A max_message_bytes that the file sets holds for every message.
  Limits& limits = config.limits;
  const bool sets_message_bytes =
      top.Has("limits") && top.Table("limits")->Has("max_message_bytes");
  limits.max_large_message_bytes = std::max(
      limits.max_message_bytes,
      sets_message_bytes ? 0 : MessageBytesFor(limits.max_record_bytes));
  return config;
}

}  // namespace deltaq::server
