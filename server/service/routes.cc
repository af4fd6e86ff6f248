#include <map>
#include <string>
#include <vector>

#include "server/service/handlers.h"

namespace deltaq::server {
namespace {

// Answers one request, at once or later. It may block.
template <typename Request, typename Response>
using UnaryWork = std::function<void(const Backend&, Request, Reply<Response>)>;

// The work is a function of admin.cc.
template <typename Request, typename Response>
UnaryWork<Request, Response> WorkOf(
    absl::StatusOr<Response> (*function)(const Backend&, const Request&)) {
  return
      [function](const Backend& backend, const Request& request,
                 Reply<Response> reply) { reply(function(backend, request)); };
}

// The work is an engine's method that returns its response.
template <typename Request, typename Response>
UnaryWork<Request, Response> WorkOf(
    absl::StatusOr<Response> (Engine::*method)(const Request&)) {
  return [method](const Backend& backend, const Request& request,
                  Reply<Response> reply) {
    const auto engine = backend.systems->Find(request.system());
    reply(engine.ok() ? std::invoke(method, *engine, request)
                      : engine.status());
  };
}

// The work is an engine's method that replies later.
template <typename Argument, typename Response,
          typename Request = std::remove_cvref_t<Argument>>
UnaryWork<Request, Response> WorkOf(void (Engine::*method)(Argument,
                                                           Reply<Response>)) {
  return
      [method](const Backend& backend, Request request, Reply<Response> reply) {
        const auto engine = backend.systems->Find(request.system());
        if (engine.ok()) {
          std::invoke(method, *engine, std::move(request), std::move(reply));
        } else {
          reply(engine.status());
        }
      };
}

template <typename Response>
void AnswerWithinScope(Call& call, absl::StatusOr<Response> result) {
  if constexpr (requires { RemoveOutOfScope(call.caller(), *result); }) {
    if (result.ok()) {
      RemoveOutOfScope(call.caller(), *result);
    }
  }
  call.Answer(result);
}

// The request as the audit log shows it, which is without hash keys, and
// without a URL, since even a refused one may hold a password.
template <typename Request>
std::string AuditText(Request request) {
  if constexpr (requires { request.mutable_subscription()->sources(); }) {
    for (auto& source : *request.mutable_subscription()->mutable_sources()) {
      source.clear_hash_key();
    }
  }
  if constexpr (requires { request.clear_url(); }) {
    request.clear_url();
  }
  return request.ShortDebugString();
}

template <typename Request, typename Response>
Handler UnaryHandler(Pool pool, bool audited,
                     const UnaryWork<Request, Response>& work) {
  return [=](const Backend& backend, const CallPtr& call) {
    ReceiveRequest<Request>(call, pool, [=, &backend](Request request) {
      const std::string text = audited ? AuditText(request) : "";
      work(backend, std::move(request),
           [call, audited, text](absl::StatusOr<Response> result) {
             if (audited) {
               call->Audit(text, result.status());
             }
             AnswerWithinScope(*call, std::move(result));
           });
    });
  };
}

// A method with one request and one response, whose work runs on `pool`.
template <typename Function>
Handler Unary(Pool pool, Function function) {
  return UnaryHandler(pool, /*audited=*/false, WorkOf(function));
}

// A unary method that an operator uses to change something, and that the audit
// log therefore records.
template <typename Function>
Handler Audited(Function function) {
  return UnaryHandler(Pool::kChange, /*audited=*/true, WorkOf(function));
}

std::vector<Route> ListRoutes() {
  using enum Pool;
  using enum Quota;
  // clang-format off
  return {
      {"DescribeSource",       Unary(kStatus, &Engine::DescribeSource)},
      {"Push",                 Unary(kPush, &Engine::Push)},
      {"PushBatches",          HandlePushBatches, kStreams},
      {"Upload",               HandleUpload, kStreams},
      {"GetExtractor",         Unary(kStatus, &Engine::GetExtractor)},
      {"ListMemos",            Unary(kStatus, &Engine::ListMemos)},
      {"FindKeys",             Unary(kChange, &Engine::FindKeys)},
      {"FailExtractor",        Unary(kChange, &Engine::FailExtractor)},
      {"ServeExtractor",       HandleServeExtractor, kStreams},

      {"DescribeSubscription", Unary(kStatus, &Engine::DescribeSubscription)},
      {"Open",                 HandleOpen, kStreams},
      {"Settle",               HandleSettle, kStreams},
      {"Read",                 HandleRead, kReads},
      {"Acknowledge",          Unary(kChange, &Engine::Acknowledge)},
      {"Fail",                 Unary(kChange, &Engine::Fail)},
      {"Rewind",               Audited(&Engine::Rewind)},
      {"Reset",                Audited(&Engine::Reset)},
      {"Reload",               Audited(&Engine::Reload)},
      {"ReportTarget",         Unary(kChange, &Engine::ReportTarget)},

      {"ApplySource",          Audited(ApplySource)},
      {"DeleteSource",         Audited(&Engine::DeleteSource)},
      {"CreateSubscription",   Audited(&Engine::CreateSubscription)},
      {"AlterSubscription",    Audited(&Engine::AlterSubscription)},
      {"DeleteSubscription",   Audited(&Engine::DeleteSubscription)},
      {"Collect",              Audited(&Engine::Collect)},
      {"Reverse",              Audited(&Engine::Reverse)},
      {"Purge",                Audited(&Engine::Purge)},
      {"SetExtractorPointer",  Audited(&Engine::SetExtractorPointer)},
      {"Backup",               Audited(Backup)},
      {"AddDatabase",          Audited(AddDatabase)},
      {"MoveSystem",           Audited(MoveSystem)},

      {"ReportJob",            Unary(kChange, &Engine::ReportJob)},
      {"RemoveJob",            Audited(&Engine::RemoveJob)},
      {"ListJobs",             Unary(kStatus, &Engine::ListJobs)},
      {"ListProblems",         HandleListProblems},

      {"DescribeServer",       Unary(kStatus, DescribeServer)},
      {"ListSources",          Unary(kStatus, &Engine::ListSources)},
      {"ListSubscriptions",    Unary(kStatus, &Engine::ListSubscriptions)},
      {"ListExtractors",       Unary(kStatus, &Engine::ListExtractors)},
      {"ListRequests",         Unary(kStatus, &Engine::ListRequests)},
      {"ListLuws",             Unary(kStatus, &Engine::ListLuws)},
      {"ListRecords",          Unary(kStatus, &Engine::ListRecords)},
  };
  // clang-format on
}

}  // namespace

const Route& RouteOf(std::string_view method) {
  static const auto kRoutes = [] {
    std::map<std::string_view, Route> routes;
    for (const Route& route : ListRoutes()) {
      routes.emplace(route.method, route);
    }
    return routes;
  }();
  return kRoutes.at(method);
}

}  // namespace deltaq::server
