#include "server/cluster/databases.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "model/rules/definition_rules.h"
#include "server/cluster/database_upkeep.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

// Each costs every server two threads and some connections.
constexpr size_t kMaxDatabases = 64;
// How long a start waits for the other databases, once one has answered.
constexpr std::chrono::seconds kMaxWaitForOtherDatabases(1);

// libpq allows a space within a URL, so only a space before a scheme separates.
std::vector<std::string> SplitUrls(std::string_view store) {
  std::vector<std::string> urls =
      absl::StrSplit(absl::StrReplaceAll(std::string(store),
                                         {{" postgresql://", "\npostgresql://"},
                                          {" postgres://", "\npostgres://"}}),
                     '\n', absl::SkipWhitespace());
  for (std::string& url : urls) {
    absl::StripAsciiWhitespace(&url);
  }
  return urls;
}

absl::Status CannotAdd(std::string_view name, std::string_view why) {
  return Error(Reason::kInvalidArgument,
               fmt::format("cannot add database {}: {}", name, why));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Databases>> Databases::Open(
    std::string_view store, size_t max_systems) {
  auto databases = std::make_unique<Databases>(SplitUrls(store), max_systems);
  DQ_TRY(databases->OpenUrls());
  return databases;
}

absl::Status Databases::OpenUrls() {
  absl::Status outage = Error(Reason::kInvalidArgument, "the store has no URL");
  for (size_t number = 1; number <= urls_.size(); ++number) {
    const std::string& url = urls_[number - 1];
    const auto about_url = [&](std::string_view problem) {
      return urls_.size() == 1
                 ? std::string(problem)
                 : fmt::format("URL {} of the store: {}", number, problem);
    };
    // An empty database must not stand in for one of several that is down.
    auto access = urls_.size() == 1 ? storage::OpenPostgres(url)
                                    : storage::OpenExistingPostgres(url);
    if (!access.ok()) {
      outage = Error(ReasonOf(access.status()),
                     about_url(MessageOf(access.status())));
      if (!IsRetryable(outage)) {
        return outage;
      }
      if (urls_.size() > 1) {
        spdlog::warn("{}", MessageOf(outage));
      }
      continue;
    }
    if (cluster_ != 0 && cluster_ != access->identity.cluster) {
      return Error(Reason::kInvalidArgument,
                   about_url("the database belongs to another cluster"));
    }
    cluster_ = access->identity.cluster;
    const MutexLock lock(mutex_);
    if (!databases_.contains(access->identity.name)) {
      Insert(url, *std::move(access));
    }
  }
  return cluster_ == 0 ? outage : absl::OkStatus();
}

absl::Status Databases::Join(const std::string& address) {
  {
    const MutexLock lock(mutex_);
    address_ = address;
    for (const auto& [name, database] : databases_) {
      StartThreads(*database);
    }
  }
  DQ_TRY(AwaitAnyLease());
  if (Named(storage::kFirstDatabase) == nullptr) {
    return Error(Reason::kDamaged,
                 "the table deltaq.databases lacks the cluster's first "
                 "database; give its URL with --store");
  }
  const auto deadline = Membership::Clock::now() + kMaxWaitForOtherDatabases;
  for (Database* database : all()) {
    database->membership().AwaitFirstHeartbeat(deadline).IgnoreError();
  }
  return absl::OkStatus();
}

absl::Status Databases::AwaitAnyLease() {
  absl::Status status;
  for (Database* database : all()) {
    status = database->membership().AwaitFirstHeartbeat(
        Membership::Clock::now() + std::chrono::minutes(1));
    if (status.ok()) {
      break;
    }
  }
  return status;
}

void Databases::Leave() {
  std::vector<std::jthread> upkeep_threads;
  {
    const MutexLock lock(mutex_);
    if (std::exchange(leaving_, true)) {
      return;
    }
    upkeep_threads.swap(upkeep_threads_);
  }
  // All begin at once, so that a silent database delays no other's handover.
  for (std::jthread& thread : upkeep_threads) {
    thread.request_stop();
  }
  for (Database* database : all()) {
    database->directory().BeginShutdown();
    database->membership().BeginLeaving();
  }
  for (Database* database : all()) {
    database->membership().Leave();
  }
}

absl::StatusOr<bool> Databases::Add(const std::string& name,
                                    const std::string& url) {
  DQ_TRY(CheckName("database", name));
  DQ_ASSIGN(const std::string plain_url, storage::WithoutPassword(url));
  if (url.find('\0') != std::string::npos) {
    return CannotAdd(name, "the URL holds a NUL character");
  }
  if (plain_url != url) {
    return CannotAdd(name,
                     "every database stores the URL, so it must hold no "
                     "password; put that into ~/.pgpass on each server");
  }
  DQ_ASSIGN(storage::DatabaseEntry listed, ReadEntry(name));
  const bool is_new = listed.id == 0;
  if (is_new && all().size() >= kMaxDatabases) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format("a cluster has at most {} databases", kMaxDatabases));
  }
  const auto found = is_new ? storage::EnrollPostgres(url, name, cluster_)
                            : storage::IdentifyPostgres(url);
  if (!found.ok()) {
    return CannotAdd(name, MessageOf(found.status()));
  }
  if (found->cluster == cluster_ && found->name != name) {
    return CannotAdd(name, fmt::format("the URL leads to this cluster's "
                                       "database {}",
                                       found->name));
  }
  if (is_new && found->cluster != cluster_) {
    return CannotAdd(name,
                     "it holds the store of another cluster; name an empty "
                     "database");
  }
  Database& first = *Named(storage::kFirstDatabase);
  if (is_new) {
    DQ_ASSIGN(const std::string first_url,
              storage::WithoutPassword(first.url()));
    const std::vector<storage::DatabaseEntry> both = {
        {first.name(), cluster_, first_url}, {name, found->id, url}};
    DQ_TRY(first.directory().AddDatabases(both));
    // Somebody else may have taken the name meanwhile.
    DQ_ASSIGN(listed, ReadEntry(name));
  }
  if (listed.id != found->id) {
    return CannotAdd(name, "the cluster has another database of that name");
  }
  if (Database* added = Named(name)) {
    DQ_TRY(added->directory().AddDatabases(entries()));
    DQ_TRY(added->membership().RefreshRoster());
  }
  return is_new;
}

absl::StatusOr<storage::DatabaseEntry> Databases::ReadEntry(
    std::string_view name) const {
  if (name == storage::kFirstDatabase) {
    return storage::DatabaseEntry{.id = cluster_};
  }
  Membership& first = Named(storage::kFirstDatabase)->membership();
  DQ_TRY(first.RefreshRoster());
  const auto roster = first.roster();
  const auto found =
      std::ranges::find(roster->databases, name, &storage::DatabaseEntry::name);
  return found == roster->databases.end() ? storage::DatabaseEntry() : *found;
}

std::vector<Database*> Databases::all() const {
  const MutexLock lock(mutex_);
  std::vector<Database*> databases;
  databases.reserve(databases_.size());
  for (const auto& [name, database] : databases_) {
    databases.push_back(database.get());
  }
  return databases;
}

std::vector<storage::DatabaseEntry> Databases::entries() const {
  const MutexLock lock(mutex_);
  std::vector<storage::DatabaseEntry> entries;
  entries.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) {
    entries.push_back(entry);
  }
  return entries;
}

Database* Databases::Named(std::string_view name) const {
  const MutexLock lock(mutex_);
  const auto found = databases_.find(name);
  return found == databases_.end() ? nullptr : found->second.get();
}

Database& Databases::Locate(std::string_view system) const {
  const MutexLock lock(mutex_);
  auto holder = databases_.find(storage::kFirstDatabase);
  DQ_CHECK(holder != databases_.end(), "the first database is known");
  uint64_t most_moves = 0;
  for (const auto& [name, database] : databases_) {
    const auto roster = database->membership().roster();
    const auto place = roster->places.find(system);
    if (place == roster->places.end() || place->second.moves <= most_moves) {
      continue;
    }
    if (const auto named = databases_.find(place->second.database);
        named != databases_.end()) {
      holder = named;
      most_moves = place->second.moves;
    }
  }
  return *holder->second;
}

void Databases::Learn(const storage::Roster& roster) {
  const MutexLock lock(mutex_);
  for (const storage::DatabaseEntry& entry : roster.databases) {
    if (leaving_ || !entries_.emplace(entry.name, entry).second ||
        databases_.contains(entry.name)) {
      continue;
    }
    // The server's own URL may add a password.
    const auto own = std::ranges::find_if(urls_, [&](const std::string& url) {
      return storage::WithoutPassword(url).value_or("") == entry.url;
    });
    const std::string& url = own == urls_.end() ? entry.url : *own;
    auto access =
        storage::ReferToPostgres(url, {entry.name, entry.id, cluster_});
    if (!access.ok()) {
      spdlog::error("database {}: {}", entry.name, MessageOf(access.status()));
      continue;
    }
    Insert(url, *std::move(access));
    StartThreads(*databases_.at(entry.name));
  }
}

void Databases::Insert(const std::string& url, storage::Postgres access) {
  const std::string name = access.identity.name;
  databases_[name] = std::make_unique<Database>(
      url, std::move(access),
      MembershipOptions{
          .database = name,
          .max_systems = name == storage::kFirstDatabase ? max_systems_ : 0,
          .owners_elsewhere = [this, name] { return OwnersOutside(name); },
          .on_roster = std::bind_front(&Databases::Learn, this)});
}

void Databases::StartThreads(Database& database) {
  database.membership().Join(address_);
  upkeep_threads_.emplace_back(
      [this, &database, address = address_](const std::stop_token& stop) {
        RunUpkeep(*this, database, address, stop);
      });
}

absl::StatusOr<Database*> Databases::Find(const std::string& name) const {
  DQ_TRY(CheckName("database", name));
  // Another server may have added it just now.
  if (Named(name) == nullptr) {
    DQ_TRY(Named(storage::kFirstDatabase)->membership().RefreshRoster());
  }
  if (Database* database = Named(name)) {
    return database;
  }
  return Error(Reason::kInvalidArgument,
               fmt::format("the cluster has no database {}; check the name, "
                           "or add it with deltaq database add",
                           name));
}

// A database that is down still shows the servers that it last had, so it
// counts only if all are down.
storage::Roster Databases::MergeRosters() const {
  const auto is_down = [](Database* database) {
    return !database->membership().lease_status().ok();
  };
  std::vector<Database*> counted = all();
  if (!std::ranges::all_of(counted, is_down)) {
    std::erase_if(counted, is_down);
  }
  storage::Roster merged;
  std::set<std::string> servers;
  for (Database* database : counted) {
    const auto roster = database->membership().roster();
    servers.insert(roster->servers.begin(), roster->servers.end());
    for (const auto& [system, owner] : roster->owners) {
      if (&Locate(system) == database) {
        merged.owners[system] = owner;
      }
    }
  }
  merged.servers.assign(servers.begin(), servers.end());
  return merged;
}

Assignments Databases::OwnersOutside(const std::string& name) const {
  Assignments owners;
  for (Database* database : all()) {
    if (database->name() != name &&
        database->membership().lease_status().ok()) {
      const auto roster = database->membership().roster();
      owners.insert(roster->owners.begin(), roster->owners.end());
    }
  }
  return owners;
}

}  // namespace deltaq::server
