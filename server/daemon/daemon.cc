#include "server/daemon/daemon.h"

#include <cstdio>
#include <memory>

#include "absl/random/random.h"
#include "absl/time/clock.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/monitor/monitor.h"
#include "server/rpc/extractor_hub.h"
#include "server/rpc/rpc_server.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

struct OpenedStore {
  std::string kind;
  std::unique_ptr<storage::Store> store;
  // Null for a single server.
  std::unique_ptr<storage::Leases> leases;
  std::function<absl::Status(const std::string&)> backup;
};

storage::RocksDbOptions RocksDbOptionsOf(const Config& config) {
  storage::RocksDbOptions options = config.rocksdb;
  options.warn = [](std::string_view line) { spdlog::warn("{}", line); };
  return options;
}

absl::Status CheckCopy(storage::ClaimedStore& store) {
  return store.CheckClaim();
}

absl::StatusOr<OpenedStore> OpenStore(const Config& config) {
  if (config.store.empty()) {
    DQ_ASSIGN(auto store,
              storage::RocksDbStore::Open(RocksDbOptionsOf(config)));
    const auto backup = [rocksdb = store.get()](const std::string& directory) {
      return rocksdb->Backup(directory, CheckCopy);
    };
    return OpenedStore{"rocksdb", std::move(store), nullptr, backup};
  }
  DQ_ASSIGN(storage::Postgres postgres, storage::OpenPostgres(config.store));
  const auto backup = [](const std::string&) {
    return Error(Reason::kUnsupported,
                 "this server keeps its data in PostgreSQL; back it up with "
                 "pg_dump or pg_basebackup");
  };
  return OpenedStore{"postgresql", std::move(postgres.store),
                     std::move(postgres.leases), backup};
}

Environment EnvironmentOf(const Config& config, storage::Store& store,
                          ByteBudget& budget, Threads& threads) {
  return {.store = &store,
          .budget = &budget,
          .now = absl::Now,
          .random =
              [] {
                thread_local absl::BitGen bits;
                return absl::Uniform<uint64_t>(bits);
              },
          .post =
              [&threads](Threads::Task task) {
                threads.Post(Lane::kEngine, std::move(task));
              },
          .limits = config.limits};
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
        threads_(config.threads),
        systems_(
            EnvironmentOf(config, *store_.store, budget_, threads_),
            {.leases = store_.leases.get(), .max_systems = config.max_systems}),
        extractors_(threads_, config.extractor_time_limit),
        monitored_{.systems = &systems_,
                   .tokens = &config.tokens,
                   .store = store_.store.get(),
                   .budget = &budget_,
                   .calls = &counts_,
                   .version = DELTAQ_VERSION,
                   .store_kind = store_.kind},
        backend_{.systems = &systems_,
                 .threads = &threads_,
                 .extractors = &extractors_,
                 .describe = [this] { return DescribeServer(monitored_); },
                 .backup = store_.backup},
        rpc_(backend_, config.tokens, counts_,
             {.listen = fmt::format("{}:{}", addresses.grpc.host,
                                    addresses.grpc.port),
              .tls = config.tls,
              .max_message_bytes = config.limits.max_message_bytes,
              .limits = config.rpc_limits}) {}

  // The systems go first, so that other servers take them over at once.
  ~Daemon() {
    systems_.Stop();
    rpc_.Stop();
    monitor_.reset();
    threads_.Join();
  }

  absl::Status Run() {
    DQ_ASSIGN(const int port, rpc_.Start());
    DQ_TRY(StartMonitor());
    const std::string grpc = fmt::format("{}:{}", addresses_.grpc.host, port);
    DQ_TRY(
        systems_.Start(config_.advertise.empty() ? grpc : config_.advertise));
    rpc_.ReportHealth();
    threads_.Every(absl::Seconds(1), [this] {
      systems_.Tick();
      rpc_.ReportHealth();
    });
    threads_.Run([&] {
      spdlog::info("deltaqd {} serves its {} store on {}", DELTAQ_VERSION,
                   store_.kind, grpc);
      std::printf("deltaqd ready grpc=%s http=%s\n", grpc.c_str(),
                  monitor_->address().c_str());
      std::fflush(stdout);
    });
    spdlog::info("stopping");
    return absl::OkStatus();
  }

 private:
  absl::Status StartMonitor() {
    MonitorOptions options = {
        .listen =
            fmt::format("{}:{}", addresses_.http.host, addresses_.http.port),
        .hosts = config_.http_hosts,
        .tls = config_.tls};
    for (const std::string& own : {config_.http, config_.advertise}) {
      if (!own.empty()) {
        options.hosts.push_back(own.substr(0, own.rfind(':')));
      }
    }
    DQ_ASSIGN(monitor_, Monitor::Start(options, monitored_));
    return absl::OkStatus();
  }

  const Config& config_;
  const ListenAddresses& addresses_;
  const OpenedStore store_;
  ByteBudget budget_;
  CallCounts counts_;
  Threads threads_;
  Systems systems_;
  ExtractorHub extractors_;
  const Monitored monitored_;
  const Backend backend_;
  RpcServer rpc_;
  std::unique_ptr<Monitor> monitor_;
};

absl::Status CutOffSubscriptions(const Config& config, storage::Store& store) {
  ByteBudget budget(config.max_working_bytes);
  Threads threads(1);
  DQ_ASSIGN(const auto systems, store.ListSystems());
  for (const std::string& system : systems) {
    DQ_ASSIGN(
        const auto engine,
        Engine::Load(EnvironmentOf(config, store, budget, threads), system));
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
  return storage::CopyToPostgres(*store, url, CheckCopy);
}

}  // namespace deltaq::server
