#include "server/cluster/database.h"

#include <chrono>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server {
namespace {

constexpr std::chrono::milliseconds kLongestUsualCall(250);
// This is less than an engine waits before it reports trouble of its own.
constexpr std::chrono::seconds kLongestHealthyCall(4);

}  // namespace

absl::Status Database::trouble() const {
  DQ_TRY(membership_.heartbeat_status());
  if (store_.longest_wait() < kLongestHealthyCall) {
    return absl::OkStatus();
  }
  return Error(Reason::kOverloaded,
               fmt::format("database {} has not answered a call for seconds; "
                           "check its synchronous standby and its locks",
                           name()));
}

bool Database::is_slow() const {
  return store_.longest_wait() > kLongestUsualCall ||
         membership_.is_heartbeat_slow();
}

}  // namespace deltaq::server
