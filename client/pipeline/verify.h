#pragma once

// Compares a pipeline's target with the source database itself.

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/context.h"
#include "client/verify/comparison.h"

namespace deltaq::pipeline {

// What was found for one table.
struct TableVerdict {
  enum class Outcome : uint8_t { kEqual, kDiffers, kNotCompared };

  TableName name;
  Outcome outcome = Outcome::kNotCompared;
  // If rows were compared: what they showed, and at which position of the
  // queue.
  std::optional<verify::Verdict> rows;
  Position position{};
  // Otherwise: why not.
  std::string reason;
};

struct VerifyOptions {
  // For each table.
  size_t most_differences = 0;
  // Before the comparison, these tables are read again and reloaded.
  std::set<TableName> repair;
  // Lets the loader replace what no delta can bring up to date.
  bool may_reload = false;
};

// Brings the target up to date, and compares it with the source at one moment,
// in bounded memory. The application goes on writing, and a running pipeline
// stands by only until both reads have begun. A table that is altered meanwhile
// is compared at a later moment. A read that fails gives an error, and never a
// difference. The result is in the order of the tables' names.
//
// It refuses a pipeline that has not finished its first copy. A target that no
// delta can bring up to date gives CHECKPOINT_CONFLICT.
absl::StatusOr<std::vector<TableVerdict>> VerifyPipeline(const Context& context,
                                                         VerifyOptions options);

}  // namespace deltaq::pipeline
