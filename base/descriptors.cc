#include "base/descriptors.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq {

absl::Status CheckSpareDescriptors() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t reserve = std::min<rlim_t>(limit.rlim_cur / 4, 1024);
  // A new descriptor gets the lowest number that is free.
  const int lowest_free = eventfd(0, EFD_CLOEXEC);
  if (lowest_free >= 0) {
    close(lowest_free);
    if (std::cmp_less(lowest_free, limit.rlim_cur - reserve)) {
      return absl::OkStatus();
    }
  }
  return Error(
      Reason::kOverloaded,
      fmt::format(
          "the server has nearly reached its limit of {} open files, so new "
          "connections wait; close some, or raise the limit",
          limit.rlim_cur));
}

}  // namespace deltaq
