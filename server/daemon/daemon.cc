#include "server/daemon/daemon.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>

#include "absl/random/random.h"
#include "absl/time/clock.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/cluster/databases.h"
#include "server/daemon/memory.h"
#include "server/grpc/grpc_peers.h"
#include "server/grpc/grpc_server.h"
#include "server/http/gateway/gateway_site.h"
#include "server/http/monitor_site.h"
#include "server/service/attached_extractors.h"
#include "server/upkeep/check_store.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

struct OpenedStore {
  // In a cluster this only reports the space, which is the same for each
  // database. An engine gets the store of the database that holds its system.
  storage::Store& store() const {
    return embedded ? *embedded : databases->all().front()->store();
  }

  std::string kind;
  // A single server has the first of these two, and a cluster the second.
  std::unique_ptr<storage::Store> embedded;
  std::unique_ptr<Databases> databases;
  std::function<absl::Status(const std::string&)> backup;
};

storage::RocksDbOptions RocksDbOptionsOf(const Config& config) {
  storage::RocksDbOptions options = config.rocksdb;
  options.memory_bytes = MemoryOf(config).rocksdb;
  options.warn = [](std::string_view line) { spdlog::warn("{}", line); };
  return options;
}

absl::StatusOr<OpenedStore> OpenStore(const Config& config) {
  if (config.store.empty()) {
    DQ_ASSIGN(auto store,
              storage::RocksDbStore::Open(RocksDbOptionsOf(config)));
    const auto backup = [rocksdb = store.get()](const std::string& directory) {
      return rocksdb->Backup(directory, CheckStore);
    };
    return OpenedStore{"rocksdb", std::move(store), nullptr, backup};
  }
  DQ_ASSIGN(auto databases, Databases::Open(config.store, config.max_systems));
  const auto backup = [](const std::string&) {
    return Error(Reason::kUnsupported,
                 "this server keeps its data in PostgreSQL; back it up with "
                 "pg_dump or pg_basebackup");
  };
  return OpenedStore{"postgresql", nullptr, std::move(databases), backup};
}

Environment EnvironmentOf(const Config& config, storage::Store& store,
                          ByteBudget& budget, RowMemory& row_memory,
                          Threads& threads) {
  // Memory is the process's, so all its engines take turns.
  static std::mutex large_steps;
  return {.store = &store,
          .budget = &budget,
          .row_memory = &row_memory,
          .large_steps = &large_steps,
          .now = absl::Now,
          .random =
              [] {
                thread_local absl::BitGen bits;
                return absl::Uniform<uint64_t>(bits);
              },
          .post =
              [&threads](Threads::Task task) {
                threads.Post(Pool::kEngine, std::move(task));
              },
          .run_both =
              [&threads](const auto& first, const auto& second) {
                threads.RunBoth(first, second);
              },
          .limits = config.limits};
}

// A store that does not answer holds its threads. Leaving without them is no
// worse than a crash, which loses nothing that was acknowledged.
void ExitIfStopTakesTooLong() {
  std::thread([] {
    std::this_thread::sleep_for(std::chrono::seconds(9));
    spdlog::error(
        "the store has not answered for nine seconds; leaving without it");
    spdlog::default_logger()->flush();
    std::_Exit(EXIT_FAILURE);
  }).detach();
}

// The parts of a running server.
class Daemon {
 public:
  Daemon(const Config& config, const ListenAddresses& addresses,
         OpenedStore store)
      : config_(config),
        addresses_(addresses),
        store_(std::move(store)),
        budget_(config.max_working_bytes),
        row_memory_(MemoryOf(config).rows),
        threads_(config.threads),
        systems_(EnvironmentOf(config, store_.store(), budget_, row_memory_,
                               threads_),
                 {.databases = store_.databases.get(),
                  .max_systems = config.max_systems,
                  .check = CheckStore}),
        extractors_(threads_, config.extractor_time_limit),
        peers_(NewGrpcPeers(config.tls)),
        service_({.systems = &systems_,
                  .threads = &threads_,
                  .extractors = &extractors_,
                  .peers = peers_.get(),
                  .store = &store_.store(),
                  .working_bytes = &budget_,
                  .backup = store_.backup,
                  .max_age = config.max_age,
                  .version = DELTAQ_VERSION,
                  .store_kind = store_.kind},
                 config.tokens, config.call_limits),
        grpc_(service_,
              {.listen = addresses.grpc.ToString(),
               .tls = config.tls,
               .max_message_bytes = config.limits.max_message_bytes,
               .max_large_message_bytes = config.limits.max_large_message_bytes,
               .max_values_of_large_message = kMaxValuesOfLargeMessage,
               .max_received_bytes = config.call_limits.max_received_bytes}) {}

  // The systems stop first, so that other servers take them over at once.
  ~Daemon() {
    systems_.Stop();
    grpc_.UpdateHealth();
    // Only a client that has stopped reading needs all of this time.
    service_.Stop(absl::Seconds(1));
    grpc_.Stop();
    gateway_.reset();
    http_.reset();
    threads_.Join();
  }

  absl::Status Run() {
    DQ_ASSIGN(const int port, grpc_.Start());
    DQ_TRY(StartHttp());
    const std::string grpc = fmt::format("{}:{}", addresses_.grpc.host, port);
    DQ_TRY(
        systems_.Start(config_.advertise.empty() ? grpc : config_.advertise));
    grpc_.UpdateHealth();
    threads_.Every(absl::Seconds(1), [this] {
      systems_.Tick();
      service_.Tick();
      grpc_.UpdateHealth();
      LogChangeOfReadiness();
    });
    if (store_.databases) {
      threads_.Every(absl::Milliseconds(100), [this] {
        threads_.AllowExtraThreads(systems_.has_slow_database());
      });
    }
    threads_.RunUntilSignal([&] {
      spdlog::info("deltaqd {} serves its {} store on {}", DELTAQ_VERSION,
                   store_.kind, grpc);
      const MemoryShares memory = MemoryOf(config_);
      spdlog::info("it may take {} MiB for states, and {} MiB for RocksDB",
                   memory.rows >> 20, memory.rocksdb >> 20);
      fmt::print("deltaqd ready grpc={} http={}{}\n", grpc, http_->address(),
                 gateway_ ? " gateway=" + gateway_->address() : "");
      std::fflush(stdout);
    });
    spdlog::info("stopping");
    ExitIfStopTakesTooLong();
    return absl::OkStatus();
  }

 private:
  void LogChangeOfReadiness() {
    const absl::Status before = std::exchange(readiness_, service_.readiness());
    if (readiness_.ok() && !before.ok()) {
      spdlog::info("ready again");
    } else if (readiness_ != before) {
      spdlog::warn("not ready: {}", MessageOf(readiness_));
    }
  }

  absl::Status StartHttp() {
    DQ_ASSIGN(http_, HttpServer::Start(HttpOptionsFor(addresses_.http),
                                       MonitorSite(service_, *peers_)));
    if (addresses_.gateway) {
      DQ_ASSIGN(gateway_, HttpServer::Start(HttpOptionsFor(*addresses_.gateway),
                                            GatewaySite(service_, *peers_)));
    }
    return absl::OkStatus();
  }

  HttpOptions HttpOptionsFor(const ListenAddress& address) const {
    HttpOptions options = {.listen = address.ToString(),
                           .hosts = config_.http_hosts,
                           .tls = config_.tls};
    for (const std::string& own :
         {config_.http, config_.gateway, config_.advertise}) {
      if (!own.empty()) {
        options.hosts.push_back(own.substr(0, own.rfind(':')));
      }
    }
    return options;
  }

  const Config& config_;
  const ListenAddresses& addresses_;
  const OpenedStore store_;
  ByteBudget budget_;
  RowMemory row_memory_;
  Threads threads_;
  Systems systems_;
  AttachedExtractors extractors_;
  const std::unique_ptr<Peers> peers_;
  Service service_;
  GrpcServer grpc_;
  std::unique_ptr<HttpServer> http_;
  std::unique_ptr<HttpServer> gateway_;
  absl::Status readiness_;
};

absl::Status CutOffSubscriptions(const Config& config, storage::Store& store) {
  ByteBudget budget(config.max_working_bytes);
  RowMemory row_memory(MemoryOf(config).rows);
  Threads threads(1);
  DQ_ASSIGN(const auto systems, store.ListSystems());
  for (const std::string& system : systems) {
    Environment environment =
        EnvironmentOf(config, store, budget, row_memory, threads);
    environment.for_salvage = true;
    DQ_ASSIGN(const auto engine, Engine::Load(std::move(environment), system));
    DQ_ASSIGN(const v1::PurgeResponse salvaged, engine->Salvage());
    for (const std::string& subscription : salvaged.cut_off_subscriptions()) {
      spdlog::warn(
          "subscription {} of source system {} needs a reset and a new init",
          subscription, system);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Serve(const Config& config, const ListenAddresses& addresses) {
  DQ_ASSIGN(OpenedStore store, OpenStore(config));
  return Daemon(config, addresses, std::move(store)).Run();
}

absl::StatusOr<std::filesystem::path> Salvage(const Config& config) {
  return storage::RocksDbStore::Salvage(
      RocksDbOptionsOf(config), [&](storage::Store& store) {
        return CutOffSubscriptions(config, store);
      });
}

absl::StatusOr<storage::Copied> MoveUp(const Config& config,
                                       const std::string& url) {
  DQ_ASSIGN(const auto store,
            storage::RocksDbStore::OpenForReading(RocksDbOptionsOf(config)));
  return storage::CopyToPostgres(*store, url, CheckStore);
}

}  // namespace deltaq::server
