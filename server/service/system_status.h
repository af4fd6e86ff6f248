#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "deltaq/v1/admin.pb.h"
#include "server/access/caller.h"
#include "server/service/backend.h"

namespace deltaq::server {

// All that one caller may see of a source system.
struct SystemStatus {
  std::string name;
  // If this is not OK, the listings are incomplete.
  absl::Status read;
  // Their definitions have no fields.
  std::vector<v1::SourceStatus> sources;
  std::vector<v1::SubscriptionStatus> subscriptions;
  std::vector<v1::ExtractorStatus> extractors;
  std::vector<v1::JobStatus> jobs;
  std::vector<v1::Problem> problems;
};

// `max_age` is as in ListProblemsRequest. Blocks.
// REQUIRES: the caller is a monitor, and the system is in its scope.
SystemStatus ReadSystemStatus(const Backend& backend, const Caller& caller,
                              const std::string& system,
                              std::optional<absl::Duration> max_age);

}  // namespace deltaq::server
