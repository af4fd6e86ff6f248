#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "deltaq/batch.h"

namespace deltaq {

inline constexpr size_t kUnpaired = std::numeric_limits<size_t>::max();

// X or W.
inline bool IsBeforeImage(RecordMode mode) {
  return mode == RecordMode::kBefore || mode == RecordMode::kNegativeBefore;
}

// For each before image, the next record of its key, and for that record the
// before image. All others are kUnpaired. Empty if there is no before image.
std::vector<size_t> FindPartners(const RecordBatch& batch);

}  // namespace deltaq
