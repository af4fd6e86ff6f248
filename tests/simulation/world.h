#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/server/engine/rig.h"
#include "tests/simulation/application.h"
#include "tests/simulation/dice.h"
#include "tests/simulation/prediction.h"
#include "tests/simulation/source_model.h"
#include "tests/simulation/view_model.h"

namespace deltaq::simulation {

// How often each kind of event happened.
using EventCounts = std::map<std::string, int>;

// Everything that the simulation knows about one DataSource.
struct SimulatedSource {
  struct Version {
    // The head when the definition took effect.
    uint64_t head = 0;
    v1::DataSource definition;
  };

  SimulatedSource(Dice& dice, const v1::DataSource& definition, Table history);
  SimulatedSource(const SimulatedSource&) = delete;

  const v1::DataSource& definition() const {
    return versions.back().definition;
  }

  // It lags behind the engine during a round, and catches up at the round's
  // end, when the position of every LUW is known.
  SourceModel& model() { return models.back(); }
  const SourceModel& model() const { return models.back(); }

  // Oldest first. The last is the one that the engine has now.
  std::deque<Version> versions;
  // Each refill adds one.
  std::deque<SourceModel> models;
  // Always present. Each refill replaces it.
  std::optional<Application> application;
};

// Everything that the simulation knows about one subscription.
struct SimulatedSubscription {
  // A time in which nothing was altered.
  struct Period {
    absl::Time begin;
    std::vector<Part> parts;
  };

  const std::vector<Part>& parts() const { return periods.back().parts; }

  std::vector<Subscribed> sources;
  // By DataSource.
  std::map<std::string, int> reloads;
  // Oldest first.
  std::deque<Period> periods;
  // Those of the latest request that was confirmed. They mean nothing after a
  // reset.
  std::vector<Part> confirmed;
};

// What the actors of one run share.
class World {
 public:
  World(uint64_t seed, EventCounts& counts);

  server::Engine& engine() { return *rig.engine; }
  // Loads a new engine if the last one has crashed or closed.
  void KeepLoaded();

  // These ask the engine, with the store's faults turned off. They supply what
  // depends on timing, and so is an input of the predictions.
  // REQUIRES: no call of the engine is running.
  uint64_t ReadHead();
  v1::DataSource ReadDefinition(const std::string& source);
  v1::SourceStatus ReadSourceStatus(const std::string& source);
  v1::DescribeSubscriptionResponse ReadSubscription(
      const v1::DescribeSubscriptionRequest& call);
  v1::SubscriptionStatus ReadSubscriptionStatus(const std::string& name);

  // Notes that a DataSource or a subscription has been altered. It moves the
  // clock, so that the time of a request tells its period.
  void BeginPeriod();

  // Whether a change would need records that a DataSource without state has
  // cleaned up. `held` is what the target has confirmed.
  bool LacksEarlierRows(const Part& part, const std::vector<Part>& held);

  void Count(const std::string& event) { ++counts_[event]; }

  // Fails the test unless `status` was predicted, and counts the outcome. An
  // error that invites a retry is no outcome.
  void Expect(const std::string& call, const absl::Status& status,
              const Prediction& prediction = {});

  server::Rig rig;
  Dice dice;
  std::map<std::string, SimulatedSource> sources;
  // By the subscription's name.
  std::map<std::string, SimulatedSubscription> subscriptions;

  // The share of the store's commits that fail.
  int fault_percent = 0;
  // The engine's head is at least this.
  uint64_t known_head = 0;
  // How many calls may have cleaned up, and how many of them were forced.
  int clean_ups = 0;
  int forced_purges = 0;
  // How many changes of DataSources took effect, and how many were refills.
  int redefinitions = 0;
  int refills = 0;
  // A call of ApplySource is running.
  bool applying_source = false;

  // Prints each LUW and change of a definition, and its outcome.
  bool verbose = false;

 private:
  template <typename Call>
  auto WithoutFaults(Call call);

  EventCounts& counts_;
};

}  // namespace deltaq::simulation
