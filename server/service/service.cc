#include "server/service/service.h"

#include <chrono>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "server/service/handlers.h"

namespace deltaq::server {
namespace {

absl::Status StoppingError() {
  return Error(Reason::kUnavailable, "the server is stopping; try again");
}

template <typename Request, typename Response>
absl::Status VisitPages(
    Engine& engine, absl::StatusOr<Response> (Engine::*list)(const Request&),
    Request request, const Caller& caller,
    const std::function<void(const Service::StatusPage&)>& visit) {
  request.set_page_size(1000);
  do {
    DQ_ASSIGN(Response page, std::invoke(list, engine, request));
    RemoveOutOfScope(caller, page);
    request.set_page_token(page.next_page_token());
    visit(std::move(page));
  } while (!request.page_token().empty());
  return absl::OkStatus();
}

}  // namespace

Service::Service(Backend backend, const Tokens& tokens,
                 const CallLimits& limits)
    : backend_(std::move(backend)), tokens_(tokens), quotas_(limits) {}

void Service::Start(const CallPtr& call, std::string_view method,
                    std::string_view authorization) {
  const Route& route = RouteOf(method);
  call->service_ = this;
  call->method_ = route.method;
  const absl::Status admitted = Admit(*call, route.quota, authorization);
  if (call->ContinueIfOk(Add(call)) && call->ContinueIfOk(admitted)) {
    route.handler(backend_, call);
  }
}

void Service::Stop(absl::Duration timeout) {
  std::set<CallPtr> calls;
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    calls = calls_;
  }
  for (const CallPtr& call : calls) {
    call->Finish(StoppingError());
  }
  const auto deadline =
      std::chrono::steady_clock::now() + absl::ToChronoMilliseconds(timeout);
  const MutexLock lock(mutex_);
  while (!calls_.empty() && all_calls_closed_.WaitUntil(mutex_, deadline)) {
  }
}

absl::Status Service::readiness() const {
  return backend_.systems->readiness();
}

absl::StatusOr<const Caller*> Service::AuthenticateMonitor(
    std::string_view authorization) const {
  DQ_ASSIGN(const Caller* caller, tokens_.Authenticate(authorization));
  DQ_TRY(RequireRole(*caller, {Role::kMonitor}));
  return caller;
}

Service::Figures Service::ReadFigures(const Caller& caller) const {
  Figures figures = {.server = *DescribeServer(backend_, {}),
                     .space_is_low = backend_.store->space().level !=
                                     storage::Space::Level::kAmple,
                     .working_bytes = backend_.working_bytes->used(),
                     .counts = counts_.totals()};
  RemoveOutOfScope(caller, figures.server);
  return figures;
}

std::vector<std::string> Service::ListLoadedSystems(
    const Caller& caller) const {
  std::vector<std::string> systems = backend_.systems->loaded();
  std::erase_if(systems, [&](const std::string& system) {
    return !caller.systems.Covers(system);
  });
  return systems;
}

absl::Status Service::ReadStatus(
    const Caller& caller, const std::string& system,
    const std::function<void(const StatusPage&)>& visit) const {
  v1::ListSourcesRequest sources;
  sources.set_system(system);
  sources.set_omit_fields(true);
  DQ_TRY(Authorize(caller, sources));
  DQ_ASSIGN(const auto engine, backend_.systems->Find(system));
  DQ_TRY(VisitPages(*engine, &Engine::ListSources, sources, caller, visit));
  DQ_TRY(VisitPages(*engine, &Engine::ListSubscriptions, {}, caller, visit));
  return VisitPages(*engine, &Engine::ListExtractors, {}, caller, visit);
}

absl::Status Service::Admit(Call& call, Quota quota,
                            std::string_view authorization) {
  DQ_ASSIGN(call.caller_, tokens_.Authenticate(authorization));
  if (call.kind_ == Call::Kind::kClient) {
    DQ_ASSIGN(call.call_quota_, quotas_.ReserveCall(quota));
  }
  return absl::OkStatus();
}

absl::Status Service::Add(const CallPtr& call) {
  const MutexLock lock(mutex_);
  calls_.insert(call);
  return stopping_ ? StoppingError() : absl::OkStatus();
}

void Service::Remove(const CallPtr& call) {
  const MutexLock lock(mutex_);
  calls_.erase(call);
  if (calls_.empty()) {
    all_calls_closed_.NotifyAll();
  }
}

}  // namespace deltaq::server
