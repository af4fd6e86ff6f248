#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/simulation/alterations.h"
#include "tests/simulation/world.h"

namespace deltaq::simulation {

// Defines and alters DataSources and subscriptions at random, and runs
// clean-up. It predicts each answer, and records what took effect in the World.
class Administrator {
 public:
  explicit Administrator(World& world) : world_(world) {}

  // REQUIRES: the store has no faults yet.
  void CreateSource(const std::string& name);
  // Draws subscriptions until one is possible.
  // REQUIRES: the store has no faults yet.
  void CreateSubscription(const std::string& name);

  // Draws the next alterations of DataSources only as their turn comes.
  void PlanAlterations(int count) { planned_alterations_ = count; }
  // REQUIRES: the models have reached the head, and no LUW is sent until the
  // alteration is over.
  void PlanRefill();
  bool has_alteration() const {
    return alteration_ || planned_alterations_ != 0;
  }

  // Tries the waiting alteration, or else alters a subscription or does one
  // piece of upkeep.
  void Step();

  // Runs a collective run.
  void Collect(const std::string& source);

 private:
  Subscribed DrawSubscribed(const std::string& source);
  std::vector<Subscribed> DrawAlteredSources(std::vector<Subscribed> sources);
  v1::Subscription ToWire(const std::string& name,
                          const std::vector<Subscribed>& sources) const;
  bool IsPossible(const std::vector<Subscribed>& sources) const;
  void AlterSubscription();
  void Reload();
  // Repeats a call until its answer invites no retry.
  absl::Status Insist(const std::function<absl::Status()>& call);

  Prediction PredictAlteration();
  void TryAlteration();
  void NoteAlteration();
  absl::Status Apply(const v1::ApplySourceRequest& call);
  void Purge(const std::string& source);

  World& world_;
  Dice& dice_ = world_.dice;
  // Without changes, subscriptions build longer chains of deltas.
  const bool alters_subscriptions_ = dice_.Chance(70);
  int planned_alterations_ = 0;
  std::optional<Alteration> alteration_;
};

}  // namespace deltaq::simulation
