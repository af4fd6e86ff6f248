#include "server/http/odata/conditions.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server::odata {
namespace {

using enum Range::Option;

// Null matches neither option of an ordering pair. Of any other pair, every
// value matches exactly one.
constexpr std::array<std::pair<Range::Option, Range::Option>, 5> kOpposites = {
    {{kEq, kNe}, {kBt, kNb}, {kCp, kNp}, {kLt, kGe}, {kGt, kLe}}};

Range Opposite(Range range) {
  for (const auto& [one, other] : kOpposites) {
    if (range.option == one || range.option == other) {
      range.option = range.option == one ? other : one;
      break;
    }
  }
  return range;
}

bool IsOrdering(const Range& range) {
  return range.option == kLt || range.option == kLe || range.option == kGt ||
         range.option == kGe;
}

bool MatchesNull(const Range& range) {
  return range.option == kEq ? range.low.empty()
                             : range.option == kNe || range.option == kNb ||
                                   range.option == kNp;
}

absl::Status NoSelection(std::string_view what) {
  return BadFilter(
      fmt::format("selections cannot express {}. Join the conditions on "
                  "different fields with "
                  "and, and list one field's values or ge-le intervals with or",
                  what));
}

}  // namespace

absl::Status BadFilter(std::string_view problem) {
  return Error(Reason::kInvalidArgument,
               fmt::format("cannot use the $filter: {}", problem));
}

Conditions::Conditions(Range comparison) {
  Rule& rule = rules_[comparison.field];
  if (comparison.option == kNe) {
    rule.none.push_back(Opposite(std::move(comparison)));
  } else {
    rule.any.push_back(std::move(comparison));
  }
}

absl::Status Conditions::And(const Conditions& other) {
  for (const auto& [field, rule] : other.rules_) {
    DQ_TRY(Intersect(rules_[field], rule));
  }
  return absl::OkStatus();
}

absl::Status Conditions::Intersect(Rule& rule, Rule other) {
  rule.none.insert(rule.none.end(), other.none.begin(), other.none.end());
  const bool lower_bound_is_second =
      other.any.size() == 1 && other.any[0].option == kGe;
  if (rule.any.size() < other.any.size() ||
      (rule.any.size() == 1 && lower_bound_is_second)) {
    rule.any.swap(other.any);
  }
  if (other.any.empty()) {
    return absl::OkStatus();
  }
  const Range& narrower = other.any.front();
  if (other.any.size() > 1 ||
      (IsOrdering(narrower) && std::ranges::any_of(rule.any, MatchesNull))) {
    return NoSelection(fmt::format("this combination for {}", narrower.field));
  }
  if (rule.any.size() == 1 && rule.any[0].option == kGe &&
      narrower.option == kLe) {
    rule.any[0].option = kBt;
    rule.any[0].high = narrower.low;
  } else {
    rule.none.push_back(Opposite(narrower));
  }
  return absl::OkStatus();
}

bool Conditions::RestateAsAlternatives() {
  Rule& rule = rules_.begin()->second;
  if (rule.any.empty() && rule.none.size() == 1 && !IsOrdering(rule.none[0])) {
    rule = {.any = {Opposite(rule.none[0])}};
  }
  return rules_.size() == 1 && rule.none.empty();
}

absl::Status Conditions::Or(const Conditions& other) {
  Conditions added = other;
  if (!RestateAsAlternatives() || !added.RestateAsAlternatives() ||
      rules_.begin()->first != added.rules_.begin()->first) {
    return NoSelection("this use of or");
  }
  std::ranges::move(added.rules_.begin()->second.any,
                    std::back_inserter(rules_.begin()->second.any));
  return absl::OkStatus();
}

absl::Status Conditions::Negate() {
  Rule& rule = rules_.begin()->second;
  if (rules_.size() != 1 || (!rule.any.empty() && !rule.none.empty())) {
    return NoSelection("this use of not");
  }
  rule.any.swap(rule.none);
  return absl::OkStatus();
}

std::vector<Range> Conditions::ToRanges() const {
  std::vector<Range> ranges;
  for (const auto& [field, rule] : rules_) {
    ranges.insert(ranges.end(), rule.any.begin(), rule.any.end());
    for (const Range& excluded : rule.none) {
      ranges.emplace_back(excluded).sign = Range::Sign::kExclude;
    }
  }
  return ranges;
}

}  // namespace deltaq::server::odata
