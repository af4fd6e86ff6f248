// Refuses sources that must be polled, so that the program links. The source
// that polls replaces this whole file.

#include "client/pipeline/source.h"
#include "deltaq/errors.h"

namespace deltaq::pipeline {

absl::StatusOr<std::unique_ptr<Source>> OpenPolledSource(
    const Context& /*context*/) {
  return Error(Reason::kUnsupported, "this build cannot poll a source");
}

}  // namespace deltaq::pipeline
