#pragma once

#include <cstddef>
#include <stop_token>
#include <vector>

#include "client/load/transform/transforming_target.h"
#include "client/verify/comparison.h"
#include "deltaq/consumer.h"
#include "deltaq/loader.h"

namespace deltaq::verify {

struct Verification {
  bool equal() const;

  // The position at which source and target were compared.
  Position position{};
  // One for each DataSource.
  std::vector<Verdict> verdicts;
};

// Brings the target to one exact position, while pushes and other loaders go
// on, and compares it with the state there. A read that fails or is cut short
// gives an error, never a difference.
// REQUIRES: `loader` loads `target`, from the subscription of `consumer`.
absl::StatusOr<Verification> Verify(const Consumer& consumer, Loader& loader,
                                    load::TransformingTarget& target,
                                    size_t most_differences,
                                    const std::stop_token& stop);

}  // namespace deltaq::verify
