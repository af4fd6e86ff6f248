#pragma once

#include <vector>

#include "model/rules/selection.h"
#include "server/format/definition.h"

namespace deltaq::server {

// Takes a consumer from an old view of the state to a new one, by ordinary
// images. The consumer holds the rows of the old selection, with null in the
// fields that are sent again.
class Adjustment {
 public:
  static absl::StatusOr<Adjustment> Make(const stored::Request::Part& part,
                                         const Schema& schema);

  // Returns the full images that do so for these rows of the state, with their
  // signs as pushed.
  RecordBatch ImagesFor(const RecordBatch& rows) const;

 private:
  Adjustment() = default;

  Selection old_selection_;
  Selection new_selection_;
  std::vector<size_t> resent_fields_;
};

}  // namespace deltaq::server
