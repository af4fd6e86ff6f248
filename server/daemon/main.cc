#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "base/temporary_file.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "server/daemon/daemon.h"
#include "server/daemon/log.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitUsage = 2;

// A member is empty if its flag was not given.
struct Flags {
  std::string config;
  std::string data;
  std::vector<std::string> stores;
  std::string listen;
  std::string http;
  std::string gateway;
  std::string advertise;
  std::string log_format;
  std::string log_level;
  bool allow_insecure = false;
  bool check_config = false;
  bool salvage = false;
  std::optional<std::string> move_up;
};

void DeclareFlags(CLI::App& app, Flags& flags) {
  const auto add = [&](const char* name, const char* value, std::string& target,
                       const std::string& help) {
    return app.add_option(name, target, help)->type_name(value);
  };
  const auto one_of = [](const auto& choices) {
    return CLI::IsMember(
        std::vector<std::string>(choices.begin(), choices.end()));
  };
  const Config defaults;
  CLI::Option* data =
      add("--data", "DIR", flags.data,
          "Keep the data in this folder, creating it if need be");
  app.add_option("--store", flags.stores,
                 "Keep it in PostgreSQL instead; repeat it for each database; "
                 "also DELTAQ_STORE")
      ->type_name("URL")
      ->allow_extra_args(false)
      ->excludes(data);
  add("--config", "FILE", flags.config,
      "TOML file with TLS, tokens and limits; flags override it");
  add("--listen", "HOST:PORT", flags.listen,
      "For gRPC; default " + defaults.listen);
  add("--http", "HOST:PORT", flags.http,
      "For the monitor and metrics; default " + defaults.http);
  add("--gateway", "HOST:PORT", flags.gateway,
      "For pushing and pulling over HTTP and OData; off by default");
  add("--advertise", "HOST:PORT", flags.advertise,
      "Where a cluster's clients reach this server");
  app.add_flag("--allow-insecure", flags.allow_insecure,
               "Listen beyond loopback without TLS or authentication");
  add("--log-format", "", flags.log_format, "Default " + defaults.log_format)
      ->check(one_of(kLogFormats));
  add("--log-level", "", flags.log_level, "Default " + defaults.log_level)
      ->check(one_of(kLogLevels));
  CLI::Option* check = app.add_flag("--check-config", flags.check_config,
                                    "Check the flags and the file, and exit");
  app.add_flag("--salvage", flags.salvage,
               "Repair a damaged folder, cut off every subscription, and exit")
      ->excludes(check);
  app.add_option("--move-up", flags.move_up,
                 "Copy the folder's data into PostgreSQL, and exit")
      ->type_name("URL")
      ->needs(data)
      ->excludes(check, "--salvage");
  app.set_version_flag("--version", "deltaqd " DELTAQ_VERSION);
  app.footer(
      "Examples:\n"
      "  deltaqd --data ./queue\n"
      "  deltaqd --config /etc/deltaq/deltaqd.toml --listen 0.0.0.0:7407");
}

// Flags override the environment, which overrides the configuration file.
absl::StatusOr<Config> ConfigOf(Flags flags) {
  DQ_ASSIGN(Config config,
            flags.config.empty() ? Config() : ReadConfig(flags.config));
  const char* store_variable = std::getenv("DELTAQ_STORE");
  std::string store = absl::StrJoin(flags.stores, " ");
  if (flags.data.empty() && store.empty() && store_variable != nullptr) {
    store = store_variable;
  }
  if (!flags.data.empty() || !store.empty()) {
    config.rocksdb.directory = flags.data;
    config.store = store;
  }
  for (const auto& [flag, setting] : {std::pair(&flags.listen, &config.listen),
                                      {&flags.http, &config.http},
                                      {&flags.gateway, &config.gateway},
                                      {&flags.advertise, &config.advertise},
                                      {&flags.log_format, &config.log_format},
                                      {&flags.log_level, &config.log_level}}) {
    if (!flag->empty()) {
      *setting = *flag;
    }
  }
  config.allow_insecure |= flags.allow_insecure;

  if (config.rocksdb.directory.empty() &&
      (config.store.empty() || flags.salvage)) {
    return Error(Reason::kInvalidArgument,
                 flags.salvage ? "--salvage needs --data DIR"
                               : "say where to keep the data, with --data DIR "
                                 "or --store URL");
  }
  return config;
}

void PrepareProcess() {
  // Debian's Abseil detects deadlocks by default, which slows gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  KeepTemporaryReserve();
  // A failed write is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Connections and the store's files need more than the usual 1,024
  // descriptors.
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

int ExitStatus(const absl::Status& status, int on_error) {
  if (status.ok()) {
    return EXIT_SUCCESS;
  }
  spdlog::error("{}", MessageOf(status));
  return on_error;
}

int RunWith(const Flags& flags) {
  const auto config = ConfigOf(flags);
  if (!config.ok()) {
    fmt::print(stderr, "deltaqd: {}\n", MessageOf(config.status()));
    return kExitUsage;
  }
  StartLog(config->log_format, config->log_level);
  PrepareProcess();
  if (flags.salvage) {
    const auto kept = Salvage(*config);
    if (kept.ok()) {
      fmt::print("deltaqd salvaged {}; its files as they were are in {}\n",
                 config->rocksdb.directory.string(), kept->string());
    }
    return ExitStatus(kept.status(), kExitFailed);
  }
  if (flags.move_up) {
    const auto copied = MoveUp(*config, *flags.move_up);
    if (copied.ok()) {
      fmt::print("deltaqd moved up systems={} bytes={}\n", copied->systems,
                 copied->bytes);
    }
    return ExitStatus(copied.status(), kExitFailed);
  }
  const auto addresses = ResolveAddresses(*config);
  if (!addresses.ok() || flags.check_config) {
    return ExitStatus(addresses.status(), kExitUsage);
  }
  return ExitStatus(Serve(*config, *addresses), kExitFailed);
}

}  // namespace
}  // namespace deltaq::server

// NOLINTNEXTLINE(bugprone-exception-escape): only a bug throws past the parser.
int main(int argc, char** argv) {
  CLI::App app("The deltaq server.", "deltaqd");
  deltaq::server::Flags flags;
  deltaq::server::DeclareFlags(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : deltaq::server::kExitUsage;
  }
  return deltaq::server::RunWith(flags);
}
