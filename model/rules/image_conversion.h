#pragma once

#include <cstddef>
#include <span>

#include "deltaq/batch.h"
#include "deltaq/subscription.h"
#include "model/rules/selection.h"

namespace deltaq {

struct ImageConversion {
  // REQUIRES: they have been through ApplyFactors, and keep their pushed modes.
  const RecordBatch& records;
  // The records came through the state, so an after image without a before
  // image is an insert.
  bool completed;
  // The form of the process, and the form to deliver.
  ImageForm native;
  ImageForm form;
  const Selection& selection;
  // The fields to deliver.
  std::span<const size_t> fields;
  // Those of them that are delivered as null.
  std::span<const size_t> withheld;
};

// Appends the records that pass the selection, in the form asked for. An image
// that the form cannot express keeps its mode, so that a target refuses it
// rather than adding it up.
void ConvertImages(const ImageConversion& conversion, RecordBatch& out);

}  // namespace deltaq
