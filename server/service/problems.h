#pragma once

// Decides what is a problem, and what to do about it. The monitor, `check`, the
// metrics and the alerts all show these lists.

#include <vector>

#include "absl/time/time.h"
#include "deltaq/v1/admin.pb.h"
#include "server/service/system_status.h"

namespace deltaq::server {

struct AgeLimit {
  absl::Time now;
  absl::Duration max_age;
  // The caller has named this age, so it holds whatever a job's schedule is.
  bool is_asked_for = false;
};

std::vector<v1::Problem> FindProblems(const SystemStatus& system,
                                      const AgeLimit& limit);

std::vector<v1::Problem> FindProblems(const v1::DescribeServerResponse& server,
                                      bool space_is_low);

}  // namespace deltaq::server
