#pragma once

#include <cstddef>
#include <vector>

#include "client/load/tables/sql_target.h"
#include "client/verify/comparison.h"
#include "deltaq/consumer.h"
#include "deltaq/loader.h"

namespace deltaq::verify {

struct Verification {
  bool equal() const;

  // Where source and target were compared.
  Position position{};
  // One for each DataSource.
  std::vector<Verdict> verdicts;
};

// Brings the target to one exact position, while pushes and other loaders go
// on, and compares it with the state there. `loader` and `consumer` are of one
// subscription, and `loader` loads `target`.
absl::StatusOr<Verification> Verify(const Consumer& consumer, Loader& loader,
                                    load::SqlTarget& target,
                                    size_t most_differences);

}  // namespace deltaq::verify
