#include "base/try.h"
#include "client/pipeline/polled/catalog.h"
#include "deltaq/errors.h"

namespace deltaq::pipeline::polled {
namespace {

class PostgresTables final : public Catalog {
 public:
  absl::StatusOr<Listing> List(const Tables& /*known*/) override {
    return Error(Reason::kUnsupported, "PostgreSQL cannot be polled yet");
  }
};

}  // namespace

std::unique_ptr<Catalog> PostgresCatalog(sql::Connection& /*database*/,
                                         const Pipeline& /*pipeline*/) {
  return std::make_unique<PostgresTables>();
}

}  // namespace deltaq::pipeline::polled
