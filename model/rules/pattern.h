#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace deltaq {

// A CP pattern: * is any run, + one character, and # escapes. Case counts.
class Pattern {
 public:
  static absl::StatusOr<Pattern> Compile(std::string_view text);

  // The time is at most proportional to the text's length times the pattern's.
  bool Matches(std::string_view text) const;

 private:
  // A byte that stands for itself, or a wildcard.
  std::vector<int16_t> steps_;
};

}  // namespace deltaq
