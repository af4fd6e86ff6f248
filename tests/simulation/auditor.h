#pragma once

#include <cstdint>
#include <vector>

#include "tests/simulation/loader.h"
#include "tests/simulation/sender.h"
#include "tests/simulation/target.h"
#include "tests/simulation/world.h"

namespace deltaq::simulation {

// Brings the models up to date after each round, and compares with them what
// the senders and the loaders got.
class Auditor {
 public:
  explicit Auditor(World& world) : world_(world) {}

  // Applies the stored LUWs to the models in the order of their positions, and
  // checks every answer.
  // REQUIRES: every sender is done.
  void AuditSenders(const std::vector<Sender*>& senders);

  // Checks each request that the loader has read since the last call.
  // REQUIRES: the models have reached the head.
  void AuditLoads(Loader& loader);

  // Checks that the loader's target equals the models' content.
  // REQUIRES: the loader has caught up.
  void AuditTarget(const Loader& loader);

  // The models have reached this position.
  uint64_t position() const { return position_; }

 private:
  struct Refusal {
    const Sender* sender;
    Sender::Answer answer;
    // For all moments at which the engine may have decided.
    std::optional<Prediction> prediction;
  };

  Prediction Predict(const Luw& luw, uint64_t base,
                     std::map<std::string, SourceModel::Purged> purged) const;
  // Predicts the refusals that may have been decided at the present position,
  // under each definition that was in force there.
  void PredictRefusals(std::vector<Refusal>& refusals);
  void ApplyNext(const Sender& sender);
  void CountOmissions(const std::vector<Change>& stored);
  // Brings `target` from the request's start to its end.
  void AuditPart(const Load& load, const Part& part, const v1::SourceView& view,
                 Target& target);
  void CountChange(const v1::ViewChange& change, bool needs_rows);

  World& world_;
  uint64_t position_ = 0;
  // How many of each DataSource's later definitions its model has got.
  std::map<std::string, size_t> redefinitions_;
  // A target's tables after each request, by the request's id and DataSource.
  std::map<uint64_t, std::map<std::string, Target>> targets_;
};

}  // namespace deltaq::simulation
