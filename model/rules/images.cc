#include "model/rules/images.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "model/batch/internals.h"
#include "model/batch/key.h"

namespace deltaq {
namespace {

bool HasNegativeFactor(RecordMode mode) {
  return mode == RecordMode::kBefore || mode == RecordMode::kReverse ||
         mode == RecordMode::kNegativeAfter;
}

void NegateInPlace(Column& column, size_t record) {
  internal::Words& words = Internals::words(column);
  const Int128 negated = -column.number(record);
  if (Internals::layout(column) == Internals::Layout::kWide) {
    words[2 * record] = static_cast<int64_t>(negated);
    words[2 * record + 1] = static_cast<int64_t>(negated >> 64);
  } else {
    words[record] = static_cast<int64_t>(negated);
  }
}

}  // namespace

std::vector<size_t> FindPartners(const RecordBatch& batch) {
  if (std::ranges::none_of(Internals::modes(batch), IsBeforeImage)) {
    return {};
  }
  std::vector<size_t> partners(batch.size(), kUnpaired);
  // Only before images whose partner is not their neighbour need a look-up.
  absl::flat_hash_map<std::string, size_t> waiting;
  std::string key;
  const auto key_of = [&](size_t record) -> const std::string& {
    key.clear();
    AppendKey(batch, record, key);
    return key;
  };
  const auto join = [&](size_t before, size_t next) {
    partners[before] = next;
    partners[next] = before;
  };
  for (size_t record = 0; record < batch.size(); ++record) {
    if (!waiting.empty()) {
      if (const auto before = waiting.extract(key_of(record))) {
        join(before.mapped(), record);
      }
    }
    if (!IsBeforeImage(batch.mode(record)) || partners[record] != kUnpaired) {
      continue;
    }
    if (record + 1 < batch.size() && SameKey(batch, record, record + 1)) {
      join(record, record + 1);
    } else {
      waiting.emplace(key_of(record), record);
    }
  }
  return partners;
}

void ApplyFactors(RecordBatch& batch) {
  for (const size_t field : batch.schema().key_figures()) {
    if (!batch.schema()[field].inversion) {
      continue;
    }
    for (size_t record = 0; record < batch.size(); ++record) {
      if (HasNegativeFactor(batch.mode(record))) {
        NegateInPlace(Internals::columns(batch)[field], record);
      }
    }
  }
}

RecordMode DeliveredMode(RecordMode pushed) {
  switch (pushed) {
    case RecordMode::kNegativeAfter:
      return RecordMode::kAfter;
    case RecordMode::kNegativeBefore:
      return RecordMode::kBefore;
    case RecordMode::kNegativeReverse:
      return RecordMode::kReverse;
    default:
      return pushed;
  }
}

}  // namespace deltaq
