#include "model/rules/net_change.h"

#include <vector>

#include "model/types/arithmetic.h"

namespace deltaq {
namespace {

// Whether the values are those of the batch's one record, with the signs of
// the key figures reversed.
bool IsOppositeOf(const RecordBatch& image, std::span<const Value> values) {
  for (size_t field = 0; field < values.size(); ++field) {
    const bool is_figure = image.schema()[field].key_figure;
    if (!SameValue(image.value(0, field),
                   is_figure ? Negate(values[field]) : values[field])) {
      return false;
    }
  }
  return true;
}

void Hold(RecordMode mode, std::span<const Value> values, RecordBatch& image) {
  image.Clear();
  image.Add(mode, values);
}

}  // namespace

NetChange::NetChange(const SchemaPtr& schema, const Process& process)
    : overwrites_(process.images == Process::Images::kAfter),
      before_(schema),
      after_(schema) {}

void NetChange::Add(RecordMode mode, std::span<const Value> values,
                    RecordBatch& out) {
  if (Join(mode, values)) {
    return;
  }
  Finish(out);
  const bool is_before =
      mode == RecordMode::kBefore || mode == RecordMode::kReverse;
  Hold(mode, values, is_before ? before_ : after_);
  awaits_after_ = mode == RecordMode::kBefore;
  awaited_mode_ = RecordMode::kAfter;
}

bool NetChange::Join(RecordMode mode, std::span<const Value> values) {
  using enum RecordMode;
  if (std::exchange(awaits_after_, false)) {
    Hold(awaited_mode_, values, after_);
    return true;
  }
  if (after_.empty()) {
    // The key was deleted, and now comes back.
    if (before_.empty() || mode != kNew) {
      return false;
    }
    before_.set_mode(0, kBefore);
    Hold(kAfter, values, after_);
    return true;
  }
  const RecordMode last = after_.mode(0);
  if (mode == kAdditive) {
    return last == kAdditive && JoinAdditive(values);
  }
  if (mode == kAfter || mode == kDelete) {
    const bool replaces = overwrites_ && before_.empty() && last != kNew;
    if (replaces) {
      Hold(mode, values, after_);
    }
    return replaces;
  }
  // A blank image without a before image may have replaced a row, so a deletion
  // after it must stay.
  const bool must_delete =
      mode == kReverse && last == kAfter && before_.empty();
  if (mode == kNew || (last != kNew && last != kAfter) || must_delete ||
      !IsOppositeOf(after_, values)) {
    return false;
  }
  after_.Clear();
  awaits_after_ = mode == kBefore;
  awaited_mode_ = last;
  if (mode == kReverse && !before_.empty()) {
    before_.set_mode(0, kReverse);
  }
  return true;
}

bool NetChange::JoinAdditive(std::span<const Value> values) {
  std::vector<Value> joined(values.begin(), values.end());
  for (size_t i = 0; i < joined.size(); ++i) {
    const Field& field = after_.schema()[i];
    const Value earlier = after_.value(0, i);
    const std::optional<Value> sum =
        field.key_figure ? Sum(field.type, earlier, values[i]) : values[i];
    if (!sum || (!field.key_figure && !SameValue(earlier, values[i]))) {
      return false;
    }
    joined[i] = *sum;
  }
  Hold(RecordMode::kAdditive, joined, after_);
  return true;
}

void NetChange::Finish(RecordBatch& out) {
  bool changes_nothing = !before_.empty() && !after_.empty();
  for (size_t i = 0; changes_nothing && i < out.schema().size(); ++i) {
    const Value before = before_.value(0, i);
    changes_nothing =
        SameValue(out.schema()[i].key_figure ? Negate(before) : before,
                  after_.value(0, i));
  }
  if (!changes_nothing) {
    out.Append(before_, 0, before_.size());
    out.Append(after_, 0, after_.size());
  }
  before_.Clear();
  after_.Clear();
  awaits_after_ = false;
}

}  // namespace deltaq
