#include "server/service/service.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/descriptors.h"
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
    : backend_(std::move(backend)),
      tokens_(tokens),
      quotas_(limits),
      stall_limit_(limits.stall_limit) {}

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

void Service::Tick() {
  if (backend_.store->space().level == storage::Space::Level::kFull) {
    DropStalledCalls(Quota::kStreams, 0);
  }
}

absl::Status Service::readiness() const {
  if (backend_.store->space().level == storage::Space::Level::kFull) {
    return Error(Reason::kDiskFull,
                 "the disk is full, so pushes are refused; loads and purges go "
                 "on, and make room");
  }
  DQ_TRY(backend_.systems->readiness());
  return CheckSpareDescriptors();
}

absl::StatusOr<const Caller*> Service::AuthenticateClient(
    std::string_view authorization, std::string_view peer) {
  auto caller = tokens_.Authenticate(authorization);
  if (!caller.ok()) {
    constexpr std::string_view kMethod = "Gateway";
    counts_.AddCall(kMethod, caller.status().code());
    AuditRefusal(kMethod, fmt::format("a stranger from {}", peer),
                 caller.status());
  }
  return caller;
}

absl::StatusOr<ByteBudget::Lease> Service::ReserveForTransport(Quota quota,
                                                               size_t bytes) {
  auto lease = quotas_.ReserveHeld(quota, bytes);
  if (!lease.ok()) {
    DropStalledCalls(quota, 0);
  }
  return lease;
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
  call.quota_ = quota;
  if (call.kind_ == Call::Kind::kMonitor) {
    return absl::OkStatus();
  }
  auto lease = quotas_.ReserveCall(quota);
  if (!lease.ok()) {
    DropStalledCalls(quota, 0);
    return lease.status();
  }
  call.call_quota_ = *std::move(lease);
  return absl::OkStatus();
}

void Service::DropStalledCalls(Quota quota, size_t bytes) {
  if (quota == Quota::kCalls || is_dropping_.exchange(true)) {
    return;
  }
  backend_.threads->Post(Pool::kStatus, [this, quota, bytes] {
    is_dropping_ = false;
    size_t freed = 0;
    for (const auto& [stall, call] : ListStalledCalls(quota)) {
      if (bytes == 0 || stall.counted_bytes != 0) {
        call->Drop(stall);
      }
      freed += stall.counted_bytes;
      if (freed >= bytes) {
        return;
      }
    }
  });
}

std::vector<std::pair<Call::Stall, CallPtr>> Service::ListStalledCalls(
    Quota quota) {
  std::vector<CallPtr> calls;
  {
    const MutexLock lock(mutex_);
    calls.assign(calls_.begin(), calls_.end());
  }
  const auto latest =
      Call::Clock::now() - absl::ToChronoMilliseconds(stall_limit_);
  std::vector<std::pair<Call::Stall, CallPtr>> stalled;
  for (const CallPtr& call : calls) {
    const MutexLock lock(call->mutex_);
    if (const auto stall = call->FindStall();
        stall && stall->since < latest && call->quota_ == quota) {
      stalled.emplace_back(*stall, call);
    }
  }
  std::ranges::sort(stalled, {},
                    [](const auto& entry) { return entry.first.since; });
  return stalled;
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
