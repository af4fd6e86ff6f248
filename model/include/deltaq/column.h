#pragma once

#include <cstddef>

#include "deltaq/value.h"

namespace deltaq {

// One field's values in a batch.
class Column {
 public:
  Value at(size_t record) const;
};

}  // namespace deltaq
