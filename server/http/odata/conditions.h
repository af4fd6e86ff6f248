#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "deltaq/subscription.h"

namespace deltaq::server::odata {

absl::Status BadFilter(std::string_view problem);

// A part of a filter, in the shape of a range table: every field must pass.
// Each operation fails if its result would not have that shape.
class Conditions {
 public:
  // REQUIRES: the range includes.
  explicit Conditions(Range comparison);

  absl::Status And(const Conditions& other);
  absl::Status Or(const Conditions& other);
  absl::Status Negate();

  std::vector<Range> ToRanges() const;

 private:
  // A value passes if it matches one of `any`, or that is empty, and matches
  // nothing in `none`.
  struct Rule {
    std::vector<Range> any;
    std::vector<Range> none;
  };

  static absl::Status Intersect(Rule& rule, Rule other);
  // Returns false unless this is a rule for one field that `any` alone can
  // state.
  bool RestateAsAlternatives();

  std::map<std::string, Rule> rules_;
};

}  // namespace deltaq::server::odata
