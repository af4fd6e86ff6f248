#include "model/rules/selection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/pattern.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

using Option = Range::Option;

// The union of one field's rows of one sign.
class RangeUnion {
 public:
  explicit RangeUnion(const FieldType& type) : type_(type) {}
  RangeUnion(const RangeUnion&) = delete;
  RangeUnion& operator=(const RangeUnion&) = delete;

  bool empty() const {
    return equal_.empty() && intervals_.empty() && rows_.empty();
  }

  absl::Status Add(const Range& range) {
    const Option option = range.option;
    const bool between = option == Option::kBt || option == Option::kNb;
    if (!between && !range.high.empty()) {
      return Error(Reason::kInvalidArgument,
                   "only BT and NB take a high value");
    }
    Row row{option};
    if (option == Option::kCp || option == Option::kNp) {
      DQ_ASSIGN(row.pattern, Pattern::Compile(range.low));
      rows_.push_back(std::move(row));
      return absl::OkStatus();
    }
    DQ_ASSIGN(row.low, Keep(range.low));
    if (option == Option::kEq) {
      equal_.insert(EmptyAsNull(row.low));
      return absl::OkStatus();
    }
    DQ_ASSIGN(row.high, between ? Keep(range.high) : row.low);
    if (option != Option::kNe && (IsNull(row.low) || IsNull(row.high))) {
      return Error(Reason::kInvalidArgument, "the comparison lacks a value");
    }
    if (row.high < row.low) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("the low value {} lies above the high value {}",
                               Quoted(range.low), Quoted(range.high)));
    }
    if (option == Option::kBt) {
      AddInterval(row.low, row.high);
    } else {
      rows_.push_back(std::move(row));
    }
    return absl::OkStatus();
  }

  bool Holds(const Value& value) const {
    return (!IsNan(value) &&
            (equal_.contains(EmptyAsNull(value)) || LiesInAnInterval(value))) ||
           std::ranges::any_of(
               rows_, [&](const Row& row) { return RowHolds(row, value); });
  }

 private:
  struct Row {
    Option option;
    Value low;
    Value high;
    Pattern pattern;
  };

  static Value EmptyAsNull(const Value& value) {
    return value == Value(std::string_view()) ? Value() : value;
  }

  // NaN has no place in the order, so it equals no value and lies in no range.
  static bool IsNan(const Value& value) {
    const auto* real = std::get_if<double>(&value);
    return real != nullptr && std::isnan(*real);
  }

  // Joins it with those that it overlaps.
  void AddInterval(Value low, Value high) {
    for (auto next = intervals_.lower_bound(low);
         next != intervals_.end() && next->second <= high;
         next = intervals_.erase(next)) {
      low = std::min(low, next->second);
      high = std::max(high, next->first);
    }
    intervals_.emplace(high, low);
  }

  bool LiesInAnInterval(const Value& value) const {
    const auto interval = intervals_.lower_bound(value);
    return !IsNull(value) && interval != intervals_.end() &&
           interval->second <= value;
  }

  absl::StatusOr<Value> Keep(const std::string& text) {
    std::string buffer;
    DQ_ASSIGN(Value value, ParseValue(type_, text, buffer));
    if (IsNan(value)) {
      return Error(Reason::kInvalidArgument,
                   "NaN cannot be compared; select it with the pattern ~NaN");
    }
    if (auto* string = std::get_if<std::string_view>(&value)) {
      *string = strings_.emplace_back(*string);
    }
    return value;
  }

  bool Fits(const Pattern& pattern, const Value& value) const {
    return type_.kind == Kind::kText || type_.kind == Kind::kNumc
               ? pattern.Matches(std::get<std::string_view>(value))
               : pattern.Matches(FormatValue(type_, value));
  }

  bool RowHolds(const Row& row, const Value& value) const {
    const bool present = !IsNull(value);
    switch (row.option) {
      case Option::kLt:
        return present && value < row.low;
      case Option::kLe:
        return present && value <= row.low;
      case Option::kGt:
        return present && value > row.low;
      case Option::kGe:
        return present && value >= row.low;
      case Option::kNb:
        return !(present && row.low <= value && value <= row.high);
      case Option::kCp:
      case Option::kNp:
        return (present && Fits(row.pattern, value)) ==
               (row.option == Option::kCp);
      default:
        return EmptyAsNull(value) != EmptyAsNull(row.low);
    }
  }

  FieldType type_;
  // What the values below point into.
  std::deque<std::string> strings_;
  // There are often thousands of EQ and BT rows. The intervals do not overlap,
  // and each has its low value under its high one.
  std::set<Value> equal_;
  std::map<Value, Value> intervals_;
  // All other rows.
  std::vector<Row> rows_;
};

struct RangeOperator {
  std::string_view symbol;
  Range::Sign sign;
  Range::Option option;
};

// The longer symbols come first.
constexpr auto kRangeOperators = std::to_array<RangeOperator>({
    {"!=", Range::Sign::kExclude, Range::Option::kEq},
    {"!~", Range::Sign::kExclude, Range::Option::kCp},
    {"<=", Range::Sign::kInclude, Range::Option::kLe},
    {">=", Range::Sign::kInclude, Range::Option::kGe},
    {"=", Range::Sign::kInclude, Range::Option::kEq},
    {"~", Range::Sign::kInclude, Range::Option::kCp},
    {"<", Range::Sign::kInclude, Range::Option::kLt},
    {">", Range::Sign::kInclude, Range::Option::kGt},
});

absl::Status NotASelection(std::string_view expression) {
  return Error(Reason::kInvalidArgument,
               fmt::format("{} is not a selection; write F=V, F!=V, F<V, F<=V, "
                           "F>V, F>=V, F=LOW..HIGH or F~PATTERN",
                           Quoted(expression)));
}

}  // namespace

class Selection::FieldRule {
 public:
  FieldRule(size_t field, const FieldType& type)
      : field_(field), included_(type), excluded_(type) {}

  size_t field() const { return field_; }

  absl::Status Add(const Range& range) {
    return (range.sign == Range::Sign::kExclude ? excluded_ : included_)
        .Add(range);
  }

  bool Passes(const Value& value) const {
    return (included_.empty() || included_.Holds(value)) &&
           (excluded_.empty() || !excluded_.Holds(value));
  }

 private:
  size_t field_;
  RangeUnion included_;
  RangeUnion excluded_;
};

absl::StatusOr<Selection> Selection::Compile(const Schema& schema,
                                             std::span<const Range> ranges) {
  Selection selection;
  std::map<size_t, std::shared_ptr<FieldRule>> rules;
  for (const Range& range : ranges) {
    const std::optional<size_t> field = schema.Find(range.field);
    if (!field) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("there is no field {} to select on",
                               Quoted(range.field)));
    }
    std::shared_ptr<FieldRule>& rule = rules[*field];
    if (rule == nullptr) {
      rule = std::make_shared<FieldRule>(*field, schema[*field].type);
      selection.rules_.push_back(rule);
    }
    if (const absl::Status status = rule->Add(range); !status.ok()) {
      return Error(ReasonOf(status) == Reason::kLimitExceeded
                       ? Reason::kLimitExceeded
                       : Reason::kInvalidArgument,
                   fmt::format("selection on {}: {}", schema[*field].name,
                               MessageOf(status)));
    }
  }
  return selection;
}

void Selection::Narrow(Selection other) {
  std::ranges::move(other.rules_, std::back_inserter(rules_));
}

bool Selection::Matches(const RecordBatch& batch, size_t record) const {
  return std::ranges::all_of(rules_, [&](const auto& rule) {
    return rule->Passes(batch.value(record, rule->field()));
  });
}

bool Selection::Matches(std::span<const Value> row) const {
  return std::ranges::all_of(rules_, [&](const auto& rule) {
    return rule->Passes(row[rule->field()]);
  });
}

absl::StatusOr<Range> ParseRange(std::string_view expression) {
  const size_t split =
      std::min(expression.find_first_of("=!<>~"), expression.size());
  const std::string_view rest = expression.substr(split);
  const auto* found = std::ranges::find_if(
      kRangeOperators,
      [&](const RangeOperator& each) { return rest.starts_with(each.symbol); });
  Range range;
  range.field =
      std::string(absl::StripAsciiWhitespace({expression.data(), split}));
  // Other languages' operators would be misread as the start of a value.
  if (found == kRangeOperators.end() || range.field.empty() ||
      rest.starts_with("==") || rest.starts_with("<>")) {
    return NotASelection(expression);
  }
  range.sign = found->sign;
  range.option = found->option;
  std::string_view value = rest.substr(found->symbol.size());
  // In "F = V" the spaces are layout. In "F= V" they belong to the value.
  if (expression[split - 1] == ' ') {
    value.remove_prefix(std::min(value.find_first_not_of(' '), value.size()));
  }
  const size_t dots = value.find("..");
  if (range.option == Range::Option::kEq && dots != std::string_view::npos) {
    range.option = Range::Option::kBt;
    range.high = value.substr(dots + 2);
    value = value.substr(0, dots);
  }
  range.low = value;
  return range;
}

}  // namespace deltaq
