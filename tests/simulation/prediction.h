#pragma once

#include <set>
#include <string>

#include "absl/strings/str_join.h"

namespace deltaq::simulation {

// The outcomes that the rules allow for one call. An outcome is "OK" or the
// name of a refusal's reason. A new Prediction allows only "OK".
class Prediction {
 public:
  // If `condition` holds, the call must be refused. Where it breaks several
  // rules, the engine may name any of them.
  void RefuseIf(bool condition, const std::string& reason) {
    if (condition) {
      outcomes_.erase("OK");
      outcomes_.insert(reason);
    }
  }

  // If `condition` holds, the call may be refused. This is for rules that leave
  // the engine a choice, such as the moment of clean-up.
  void MayRefuseIf(bool condition, const std::string& reason) {
    if (condition) {
      outcomes_.insert(reason);
    }
  }

  // Adds the rules that another part of the same call breaks.
  void Combine(const Prediction& part) {
    const bool accepted = Allows("OK") && part.Allows("OK");
    outcomes_.insert(part.outcomes_.begin(), part.outcomes_.end());
    if (!accepted) {
      outcomes_.erase("OK");
    }
  }

  // Adds the prediction for another moment at which the engine may have decided
  // the call.
  void AddAlternative(const Prediction& other) {
    outcomes_.insert(other.outcomes_.begin(), other.outcomes_.end());
  }

  bool Allows(const std::string& outcome) const {
    return outcomes_.contains(outcome);
  }
  std::string ToString() const { return absl::StrJoin(outcomes_, " or "); }

 private:
  std::set<std::string> outcomes_ = {"OK"};
};

}  // namespace deltaq::simulation
