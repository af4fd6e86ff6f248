#include "server/service/system_status.h"

#include <iterator>

#include "absl/time/clock.h"
#include "base/try.h"
#include "server/service/handlers.h"
#include "server/service/problems.h"

namespace deltaq::server {
namespace {

template <typename Request, typename Response, typename Item>
absl::Status ReadAllPages(
    Engine& engine, absl::StatusOr<Response> (Engine::*list)(const Request&),
    google::protobuf::RepeatedPtrField<Item>* (Response::*items)(),
    const Caller& caller, std::vector<Item>& all, Request request = {}) {
  request.set_page_size(1000);
  do {
    DQ_ASSIGN(Response page, std::invoke(list, engine, request));
    RemoveOutOfScope(caller, page);
    request.set_page_token(page.next_page_token());
    auto& listed = *std::invoke(items, page);
    std::move(listed.begin(), listed.end(), std::back_inserter(all));
  } while (!request.page_token().empty());
  return absl::OkStatus();
}

absl::Status ReadListings(const Backend& backend, const Caller& caller,
                          SystemStatus& status) {
  DQ_ASSIGN(const auto engine, backend.systems->Find(status.name));
  v1::ListSourcesRequest without_fields;
  without_fields.set_omit_fields(true);
  DQ_TRY(ReadAllPages(*engine, &Engine::ListSources,
                      &v1::ListSourcesResponse::mutable_sources, caller,
                      status.sources, without_fields));
  DQ_TRY(ReadAllPages(*engine, &Engine::ListSubscriptions,
                      &v1::ListSubscriptionsResponse::mutable_subscriptions,
                      caller, status.subscriptions));
  DQ_TRY(ReadAllPages(*engine, &Engine::ListExtractors,
                      &v1::ListExtractorsResponse::mutable_extractors, caller,
                      status.extractors));
  return ReadAllPages(*engine, &Engine::ListJobs,
                      &v1::ListJobsResponse::mutable_jobs, caller, status.jobs);
}

}  // namespace

SystemStatus ReadSystemStatus(const Backend& backend, const Caller& caller,
                              const std::string& system,
                              std::optional<absl::Duration> max_age) {
  SystemStatus status = {system};
  status.read = ReadListings(backend, caller, status);
  status.problems =
      FindProblems(status, {.now = absl::Now(),
                            .max_age = max_age.value_or(backend.max_age),
                            .is_asked_for = max_age.has_value()});
  return status;
}

}  // namespace deltaq::server
