#include "model/batch/column_check.h"

#include <algorithm>
#include <utility>

#include "fmt/format.h"
#include "model/batch/internals.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

bool NumbersFit(const Field& field, const Column& column) {
  const Bounds bounds = BoundsOf(field.type, field.key_figure);
  const auto low = static_cast<uint64_t>(bounds.low);
  const uint64_t span = static_cast<uint64_t>(bounds.high) - low;
  const auto in_bounds = [=](int64_t word) {
    return static_cast<uint64_t>(word) - low <= span;
  };
  const auto on_step = [step = field.type.precision ? TicksPerStep(field.type)
                                                    : 1](int64_t word) {
    return word % step == 0;
  };
  return std::ranges::all_of(Internals::words(column), in_bounds) &&
         (!field.type.precision ||
          std::ranges::all_of(Internals::words(column), on_step));
}

bool StringsFit(const FieldType& type, const Column& column) {
  const std::string_view chars(Internals::chars(column).data(),
                               Internals::chars(column).size());
  const auto all_lengths = [&](auto fits) {
    int64_t begin = 0;
    for (size_t record = 0; const int64_t end : Internals::words(column)) {
      if (!fits(end - std::exchange(begin, end)) && !column.is_null(record)) {
        return false;
      }
      ++record;
    }
    return true;
  };
  if (type.kind == Kind::kNumc) {
    return AllDigits(chars) &&
           all_lengths([&](size_t length) { return length == type.length; });
  }
  return type.kind == Kind::kBytes ||
         (IsPlainAscii(chars) &&
          (type.length == 0 ||
           all_lengths([&](size_t length) { return length <= type.length; })));
}

// Looks at the whole column at once. False means only that a closer look is
// needed.
bool SurelyFits(const Field& field, const Column& column) {
  if (std::ranges::any_of(Internals::marks(column), [&](Internals::Mark mark) {
        return mark == Internals::Mark::kMisfit ||
               (field.key && mark != Internals::Mark::kPresent);
      })) {
    return false;
  }
  switch (Internals::layout(column)) {
    case Internals::Layout::kNumber:
      return NumbersFit(field, column);
    case Internals::Layout::kString:
      return StringsFit(field.type, column);
    default:
      return false;
  }
}

std::string WhyNotAllowed(const Field& field, const Column& column,
                          size_t record) {
  if (!column.is_null(record)) {
    return WhyNotHeld(field.type, field.key_figure, column.at(record));
  }
  const Internals::Mark mark = Internals::marks(column)[record];
  if (mark == Internals::Mark::kMisfit) {
    return fmt::format(
        "the producer added a value that {} cannot hold exactly, or a record "
        "with the wrong number of values",
        field.type.ToString());
  }
  if (!field.key) {
    return {};
  }
  return mark == Internals::Mark::kNull
             ? "a key field cannot be null"
             : "a key field cannot be marked as unchanged; send its value";
}

}  // namespace

std::optional<ValueFault> FindFault(const Field& field, const Column& column) {
  if (SurelyFits(field, column)) {
    return std::nullopt;
  }
  for (size_t record = 0; record < column.size(); ++record) {
    if (std::string why = WhyNotAllowed(field, column, record); !why.empty()) {
      return ValueFault{record, std::move(why)};
    }
  }
  return std::nullopt;
}

}  // namespace deltaq
