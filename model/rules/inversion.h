#pragma once

// The queue holds records as pushed. These two convert between that and the
// signed images that state and consumers work with.

#include "deltaq/batch.h"

namespace deltaq {

// Multiplies each inversion field by its record mode's factor. Doing it twice
// changes nothing.
void ApplyFactors(RecordBatch& batch);

// Blank, X and R for U, W and V; any other mode for itself.
RecordMode DeliveredMode(RecordMode pushed);

}  // namespace deltaq
