#pragma once

// Before and after images: how they pair up, and which sign they carry. The
// queue holds records as they were pushed, while the state and the consumers
// work with signed images.

#include <cstddef>
#include <limits>
#include <vector>

#include "deltaq/batch.h"

namespace deltaq {

inline constexpr size_t kUnpaired = std::numeric_limits<size_t>::max();

// Whether the mode is X or W.
inline bool IsBeforeImage(RecordMode mode) {
  return mode == RecordMode::kBefore || mode == RecordMode::kNegativeBefore;
}

// Whether the mode is D, R or V.
inline bool IsDeletion(RecordMode mode) {
  return mode == RecordMode::kDelete || mode == RecordMode::kReverse ||
         mode == RecordMode::kNegativeReverse;
}

// Returns an index for each record. A before image and the next record of its
// key get each other's, and every other record gets kUnpaired. The result is
// empty if the batch has no before image.
std::vector<size_t> FindPartners(const RecordBatch& batch);

// Negates the key figures that have `inversion` in each X, R and U record. A
// second call undoes the first.
void ApplyFactors(RecordBatch& batch);

// Returns the mode that consumers see: blank for U, X for W, R for V, and any
// other mode unchanged.
RecordMode DeliveredMode(RecordMode pushed);

}  // namespace deltaq
