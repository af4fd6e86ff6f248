// Gathers the problems of one source system, or of all that a cluster has.

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <utility>

#include "base/try.h"
#include "model/wire/wire.h"
#include "server/service/call_stream.h"
#include "server/service/handlers.h"
#include "server/service/problems.h"

namespace deltaq::server {
namespace {

constexpr size_t kMaxProblemsOfSystem = 1000;
// A stock client takes 4 MiB.
constexpr size_t kMaxProblemsBytes = 3 << 20;
constexpr std::chrono::seconds kPeerPatience(2);

class Gathering {
 public:
  Gathering(const Backend& backend, const Call& call,
            const v1::ListProblemsRequest& request)
      : backend_(backend), call_(call), request_(request) {
    for (const v1::Problem& problem : FindOwnProblems(backend, call.caller())) {
      AddProblem(problem);
    }
  }

  absl::StatusOr<v1::ListProblemsResponse> OfOneSystem() {
    const SystemStatus status =
        ReadHere(std::string(SystemName(request_.system())));
    // Any other error is the caller's, or sends it to the owner.
    if (!status.read.ok() && !absl::IsDataLoss(status.read) &&
        (!IsRetryable(status.read) ||
         ReasonOf(status.read) == Reason::kNotOwner)) {
      return status.read;
    }
    Add(status);
    return Finish();
  }

  absl::StatusOr<v1::ListProblemsResponse> OfAllSystems() {
    v1::DescribeServerResponse cluster = *DescribeServer(backend_, {});
    RemoveOutOfScope(call_.caller(), cluster);
    std::map<std::string, std::string> owners;
    for (const auto& database : cluster.databases()) {
      for (const std::string& system : database.systems()) {
        owners[system];
      }
    }
    for (const auto& server : cluster.servers()) {
      for (const std::string& system : server.systems()) {
        owners[system] = server.address();
      }
    }
    for (const auto& [system, owner] : owners) {
      if (owner.empty() || cluster.servers_size() == 1 ||
          backend_.systems->FindLoaded(system)) {
        Add(ReadHere(system));
      } else if (const absl::Status asked = AskOwner(system, owner);
                 !asked.ok()) {
        SystemStatus unread = {system, asked};
        unread.problems = FindProblems(unread, {});
        Add(unread);
      }
    }
    return Finish();
  }

 private:
  SystemStatus ReadHere(const std::string& system) const {
    return ReadSystemStatus(backend_, call_.caller(), system,
                            request_.has_max_age()
                                ? std::optional(FromWire(request_.max_age()))
                                : std::nullopt);
  }

  absl::Status AskOwner(const std::string& system, const std::string& owner) {
    // A server that has not answered costs its patience once.
    DQ_TRY(silent_servers_[owner]);
    const auto deadline = std::chrono::steady_clock::now() + kPeerPatience;
    const CallStream::Origin origin = {
        .authorization = call_.authorization(), .has_left = [&] {
          return std::chrono::steady_clock::now() >= deadline;
        }};
    v1::ListProblemsRequest one = request_;
    one.set_all_systems(false);
    one.set_system(system);
    const auto stream = backend_.peers->Start(owner, "ListProblems", origin);
    stream->Write(one);
    v1::ListProblemsResponse answer;
    if (absl::Status read = stream->Read(answer).status(); !read.ok()) {
      silent_servers_[owner] = origin.has_left() ? read : absl::OkStatus();
      return read;
    }
    response_.mutable_systems()->MergeFrom(answer.systems());
    for (const v1::Problem& problem : answer.problems()) {
      AddProblem(problem);
    }
    return absl::OkStatus();
  }

  void Add(SystemStatus status) {
    auto& summary = *response_.add_systems();
    summary.set_name(status.name);
    summary.set_sources(status.sources.size());
    summary.set_subscriptions(status.subscriptions.size());
    for (const v1::SubscriptionStatus& subscription : status.subscriptions) {
      if (subscription.temporary() || !subscription.has_oldest_pending_time()) {
        continue;
      }
      summary.set_pending_records(summary.pending_records() +
                                  subscription.pending().records());
      if (!summary.has_oldest_pending_time() ||
          FromWire(subscription.oldest_pending_time()) <
              FromWire(summary.oldest_pending_time())) {
        *summary.mutable_oldest_pending_time() =
            subscription.oldest_pending_time();
      }
    }
    std::ranges::stable_partition(status.problems, &v1::Problem::critical);
    status.problems.resize(
        std::min(status.problems.size(), kMaxProblemsOfSystem));
    for (const v1::Problem& problem : status.problems) {
      AddProblem(problem);
    }
  }

  // Every server tells of the store that they share, each in its own words.
  void AddProblem(const v1::Problem& problem) {
    const std::string subject =
        problem.message().substr(0, problem.message().find(':'));
    if (!problem.system().empty() || shared_subjects_.insert(subject).second) {
      problems_.push_back(problem);
    }
  }

  v1::ListProblemsResponse Finish() {
    std::ranges::stable_partition(problems_, &v1::Problem::critical);
    size_t bytes = 0;
    for (v1::Problem& problem : problems_) {
      bytes += problem.ByteSizeLong();
      if (bytes <= kMaxProblemsBytes) {
        *response_.add_problems() = std::move(problem);
      }
    }
    return std::move(response_);
  }

  const Backend& backend_;
  const Call& call_;
  const v1::ListProblemsRequest& request_;
  std::map<std::string, absl::Status> silent_servers_;
  std::set<std::string> shared_subjects_;
  std::vector<v1::Problem> problems_;
  v1::ListProblemsResponse response_;
};

}  // namespace

std::vector<v1::Problem> FindOwnProblems(const Backend& backend,
                                         const Caller& caller) {
  v1::DescribeServerResponse server = *DescribeServer(backend, {});
  RemoveOutOfScope(caller, server);
  return FindProblems(
      server, backend.store->space().level != storage::Space::Level::kAmple);
}

void HandleListProblems(const Backend& backend, const CallPtr& call) {
  ReceiveRequest<v1::ListProblemsRequest>(
      call, Pool::kStatus,
      [&backend, call](const v1::ListProblemsRequest& request) {
        if (!request.all_systems()) {
          return call->Answer(Gathering(backend, *call, request).OfOneSystem());
        }
        // It waits for other servers' threads of this pool, so it must not hold
        // one.
        backend.threads->Post(Pool::kMonitor, [&backend, call, request] {
          if (!call->finished()) {
            call->Answer(Gathering(backend, *call, request).OfAllSystems());
          }
        });
      });
}

}  // namespace deltaq::server
