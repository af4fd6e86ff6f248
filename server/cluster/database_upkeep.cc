#include "server/cluster/database_upkeep.h"

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/try.h"
#include "deltaq/errors.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

constexpr std::chrono::milliseconds kUpkeepInterval(250);

// Returns false if it is time to stop.
bool WaitForNextUpkeep(const std::stop_token& stop) {
  // The mutex guards nothing. Only a condition variable can wait for a stop.
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, kUpkeepInterval,
                                         [] { return false; });
  return !stop.stop_requested();
}

// Leaves out the moves that are running, and those whose old database is down.
absl::Status SettleArrivals(const Databases& databases, Database& database) {
  absl::Status status;
  const auto roster = database.membership().roster();
  for (const auto& [system, move] : roster->arrivals) {
    Database* origin = databases.Named(roster->places.at(system).database);
    if (origin == nullptr || !origin->trouble().ok()) {
      continue;
    }
    const auto there = origin->membership().roster();
    const auto departure = there->departures.find(system);
    if (departure == there->departures.end() || departure->second != move) {
      status.Update(SettleArrival(databases, database, system));
    }
  }
  return status;
}

absl::Status DoUpkeep(const Databases& databases, Database& database,
                      const std::string& address, const std::stop_token& stop) {
  const auto roster = database.membership().roster();
  if (const auto entries = databases.entries();
      roster->databases.size() < entries.size()) {
    DQ_TRY(database.directory().AddDatabases(entries));
  }
  absl::Status status = SettleArrivals(databases, database);
  // Several servers would only wait for each other's locks.
  if (roster->has_leftovers && !roster->servers.empty() &&
      roster->servers.front() == address) {
    status.Update(database.directory().DeleteLeftovers([&] {
      // Deleting can take hours, and a source system may be waiting.
      status.Update(SettleArrivals(databases, database));
      return !stop.stop_requested();
    }));
  }
  return status;
}

}  // namespace

void RunUpkeep(const Databases& databases, Database& database,
               const std::string& address, const std::stop_token& stop) {
  absl::Status before;
  while (WaitForNextUpkeep(stop)) {
    if (!database.trouble().ok()) {
      continue;
    }
    const absl::Status status = DoUpkeep(databases, database, address, stop);
    if (!status.ok() && status != before) {
      spdlog::warn("upkeep of database {} failed: {}", database.name(),
                   MessageOf(status));
    }
    before = status;
  }
}

absl::Status SettleArrival(const Databases& databases, Database& database,
                           const std::string& system) {
  using Outcome = storage::postgres::Directory::Outcome;
  const auto roster = database.membership().roster();
  const auto arrival = roster->arrivals.find(system);
  if (arrival == roster->arrivals.end()) {
    return absl::OkStatus();
  }
  const storage::MoveId move = arrival->second;
  Database* origin = databases.Named(roster->places.at(system).database);
  if (origin == nullptr) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const Outcome outcome, origin->directory().OutcomeOf(system, move));
  if (outcome == Outcome::kUndecided) {
    return absl::OkStatus();
  }
  const bool finish = outcome == Outcome::kHandedOver;
  DQ_TRY(finish ? database.directory().Admit(system, move)
                : database.directory().DiscardArrival(system, move));
  spdlog::info("the move of source system {} to database {} is {}", system,
               database.name(), finish ? "finished" : "undone");
  return database.membership().RefreshRoster();
}

}  // namespace deltaq::server
