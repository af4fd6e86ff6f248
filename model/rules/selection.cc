#include "model/rules/selection.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>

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

  bool empty() const { return equal_.empty() && rows_.empty(); }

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
    rows_.push_back(std::move(row));
    return absl::OkStatus();
  }

  bool Holds(const Value& value) const {
    return equal_.contains(EmptyAsNull(value)) ||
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

  absl::StatusOr<Value> Keep(const std::string& text) {
    std::string buffer;
    DQ_ASSIGN(Value value, ParseValue(type_, text, buffer));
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
      case Option::kBt:
      case Option::kNb:
        return (present && row.low <= value && value <= row.high) ==
               (row.option == Option::kBt);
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
  // The EQ rows, of which there are often thousands, and all the others.
  std::set<Value> equal_;
  std::vector<Row> rows_;
};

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

}  // namespace deltaq
