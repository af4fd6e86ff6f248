#include <filesystem>
#include <map>

#include "base/try.h"
#include "fmt/format.h"
#include "server/rpc/handlers.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

// Enough for the names in a request, without all the fields of a definition.
constexpr size_t kMaxAuditedBytes = 1000;

// Answers a request, at once or later. May block.
template <typename Request, typename Response>
using UnaryWork = std::function<void(const Backend&, Request, Reply<Response>)>;

template <typename Request, typename Response>
UnaryWork<Request, Response> OnServer(
    absl::StatusOr<Response> (*work)(const Backend&, const Request&)) {
  return [work](const Backend& backend, const Request& request,
                Reply<Response> reply) { reply(work(backend, request)); };
}

template <typename Request, typename Response>
UnaryWork<Request, Response> OnEngine(
    absl::StatusOr<Response> (Engine::*method)(const Request&)) {
  return [method](const Backend& backend, const Request& request,
                  Reply<Response> reply) {
    const auto engine = backend.FindEngine(request.system());
    reply(engine.ok() ? std::invoke(method, *engine, request)
                      : engine.status());
  };
}

template <typename Argument, typename Response,
          typename Request = std::remove_cvref_t<Argument>>
UnaryWork<Request, Response> OnEngine(void (Engine::*method)(Argument,
                                                             Reply<Response>)) {
  return
      [method](const Backend& backend, Request request, Reply<Response> reply) {
        const auto engine = backend.FindEngine(request.system());
        if (engine.ok()) {
          std::invoke(method, *engine, std::move(request), std::move(reply));
        } else {
          reply(engine.status());
        }
      };
}

void LogChange(const Call& call, std::string_view request,
               const absl::Status& outcome) {
  spdlog::info("audit: {} by {}: {} {{{}}}", call.method(),
               call.DescribeCaller(),
               outcome.ok() ? "OK" : ReasonName(ReasonOf(outcome)),
               request.substr(0, kMaxAuditedBytes));
}

template <typename Request, typename Response>
Route Unary(Lane lane, const UnaryWork<Request, Response>& work,
            bool audited = false) {
  return {[=](const Backend& backend, const CallPtr& call) {
    ReceiveRequest<Request>(call, lane, [=, &backend](Request request) {
      const std::string text = audited ? request.ShortDebugString() : "";
      work(backend, std::move(request),
           [call, audited, text](absl::StatusOr<Response> result) {
             if (audited) {
               LogChange(*call, text, result.status());
             }
             if constexpr (requires { Restrict(call->caller(), *result); }) {
               if (result.ok()) {
                 Restrict(call->caller(), *result);
               }
             }
             call->Answer(result);
           });
    });
  }};
}

template <typename Work>
Route Audited(const Work& work) {
  return Unary(Lane::kChange, work, /*audited=*/true);
}

absl::StatusOr<v1::ApplySourceResponse> ApplySource(
    const Backend& backend, const v1::ApplySourceRequest& request) {
  DQ_ASSIGN(const auto engine, backend.systems->FindOrCreate(request.system()));
  return engine->ApplySource(request);
}

absl::StatusOr<v1::BackupResponse> Backup(const Backend& backend,
                                          const v1::BackupRequest& request) {
  if (!std::filesystem::path(request.directory()).is_absolute() ||
      request.directory().find('\0') != std::string::npos) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("a backup needs an absolute path on the server, "
                             "not \"{}\"",
                             request.directory()));
  }
  DQ_TRY(backend.backup(request.directory()));
  return v1::BackupResponse();
}

absl::StatusOr<v1::DescribeServerResponse> DescribeServer(
    const Backend& backend, const v1::DescribeServerRequest&) {
  return backend.describe();
}

absl::StatusOr<v1::SettleResponse> Settle(const Backend&,
                                          const v1::SettleRequest&) {
  return Error(Reason::kUnsupported, "this server cannot settle a checkpoint");
}

std::map<std::string_view, Route> MakeRoutes() {
  using enum Lane;
  using enum Route::Quota;
  // clang-format off
  return {
      {"DescribeSource",       Unary(kInspect, OnEngine(&Engine::DescribeSource))},
      {"Push",                 Unary(kPush, OnEngine(&Engine::Push))},
      {"PushBatches",          {ServePushBatches, kStreams}},
      {"Upload",               {ServeUpload, kStreams}},
      {"GetExtractor",         Unary(kInspect, OnEngine(&Engine::GetExtractor))},
      {"FailExtractor",        Unary(kChange, OnEngine(&Engine::FailExtractor))},
      {"ServeExtractor",       {ServeExtractor, kStreams}},

      {"DescribeSubscription", Unary(kInspect, OnEngine(&Engine::DescribeSubscription))},
      {"Open",                 {ServeOpen, kStreams}},
      {"Settle",               Unary(kChange, OnServer(Settle))},
      {"Read",                 {ServeRead, kReads}},
      {"Acknowledge",          Unary(kChange, OnEngine(&Engine::Acknowledge))},
      {"Fail",                 Unary(kChange, OnEngine(&Engine::Fail))},
      {"Rewind",               Audited(OnEngine(&Engine::Rewind))},
      {"Reset",                Audited(OnEngine(&Engine::Reset))},

      {"ApplySource",          Audited(OnServer(ApplySource))},
      {"DeleteSource",         Audited(OnEngine(&Engine::DeleteSource))},
      {"CreateSubscription",   Audited(OnEngine(&Engine::CreateSubscription))},
      {"DeleteSubscription",   Audited(OnEngine(&Engine::DeleteSubscription))},
      {"Collect",              Audited(OnEngine(&Engine::Collect))},
      {"Reverse",              Audited(OnEngine(&Engine::Reverse))},
      {"Purge",                Audited(OnEngine(&Engine::Purge))},
      {"SetExtractorPointer",  Audited(OnEngine(&Engine::SetExtractorPointer))},
      {"Backup",               Audited(OnServer(Backup))},

      {"DescribeServer",       Unary(kInspect, OnServer(DescribeServer))},
      {"ListSources",          Unary(kInspect, OnEngine(&Engine::ListSources))},
      {"ListSubscriptions",    Unary(kInspect, OnEngine(&Engine::ListSubscriptions))},
      {"ListExtractors",       Unary(kInspect, OnEngine(&Engine::ListExtractors))},
      {"ListRequests",         Unary(kInspect, OnEngine(&Engine::ListRequests))},
      {"ListLuws",             Unary(kInspect, OnEngine(&Engine::ListLuws))},
      {"ListRecords",          Unary(kInspect, OnEngine(&Engine::ListRecords))},
  };
  // clang-format on
}

}  // namespace

const Route& RouteOf(std::string_view method) {
  static const auto kRoutes = MakeRoutes();
  return kRoutes.at(method);
}

}  // namespace deltaq::server
