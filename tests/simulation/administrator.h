#pragma once

#include <optional>
#include <string>

#include "tests/simulation/world.h"

namespace deltaq::simulation {

// Defines and alters DataSources and subscriptions at random, and runs
// clean-up. It predicts each answer, and records what took effect in the World.
//
// To simulate a new kind of alteration, add a function to the table in
// DrawAlteration, and its rules to PredictAlteration.
class Administrator {
 public:
  explicit Administrator(World& world) : world_(world) {}

  // REQUIRES: the store has no faults yet.
  void CreateSource(const std::string& name);
  // Draws subscriptions until one is possible.
  // REQUIRES: the store has no faults yet.
  void CreateSubscription(const std::string& name);

  // Draws an alteration of a DataSource, which the next steps apply.
  void DrawAlteration();
  bool has_alteration() const { return alteration_.has_value(); }

  // Tries the waiting alteration, or else does one piece of upkeep.
  void Step();

  // Runs a collective run.
  void Collect(const std::string& source);

 private:
  Subscribed DrawSubscribed(const std::string& source);
  Prediction PredictAlteration(const v1::DataSource& altered);
  void TryAlteration();
  absl::Status Apply(const v1::DataSource& definition);
  void Purge(const std::string& source);

  World& world_;
  Dice& dice_ = world_.dice;
  std::optional<v1::DataSource> alteration_;
};

}  // namespace deltaq::simulation
