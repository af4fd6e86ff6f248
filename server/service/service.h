#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/mutex.h"
#include "deltaq/v1/admin.pb.h"
#include "server/access/tokens.h"
#include "server/service/backend.h"
#include "server/service/call.h"
#include "server/service/call_counts.h"
#include "server/service/quotas.h"

namespace deltaq::server {

// Every call of the server, independent of any transport. The methods are those
// of the three services in proto/, and routes.cc names the handler of each.
// server/grpc and server/http only carry messages to and from this class.
//
// Thread-safe. A method blocks only if its comment says so.
class Service {
 public:
  // The server's own figures, for the metrics.
  struct Figures {
    v1::DescribeServerResponse server;
    bool space_is_low = false;
    size_t working_bytes = 0;
    CallCounts::Totals counts;
  };

  using StatusPage =
      std::variant<v1::ListSourcesResponse, v1::ListSubscriptionsResponse,
                   v1::ListExtractorsResponse>;

  // REQUIRES: `tokens` outlives the service, and the service outlives its
  // transports and the tasks of its calls.
  Service(Backend backend, const Tokens& tokens, const CallLimits& limits);

  // Authenticates a call, reserves its quota and starts its handler; or ends it
  // with the refusal, before any message is read. The service keeps the call
  // alive until its transport reports that it is closed.
  //
  // `method` is a name such as "Push". `authorization` is the value of the
  // header of that name, and is empty if there was none.
  // REQUIRES: `method` is a method of one of the three services.
  void Start(const CallPtr& call, std::string_view method,
             std::string_view authorization);

  // Ends every present and future call with a retryable error. Blocks until the
  // transports have closed them all, or for `timeout` at most.
  void Stop(absl::Duration timeout);

  // Call this once a second. While the disk is full, it drops stalled uploads.
  void Tick();

  // Returns OK if the server is ready for calls, and otherwise the cause.
  absl::Status readiness() const;

  // For the gateway, which needs the caller before it makes any call. A refusal
  // is logged and counted as that of a call is.
  absl::StatusOr<const Caller*> AuthenticateClient(
      std::string_view authorization, std::string_view peer);

  // Counts memory that a transport holds for a read or an upload, beside what
  // the call itself holds. If there is no room, a stalled call has to give way.
  absl::StatusOr<ByteBudget::Lease> ReserveForTransport(Quota quota,
                                                        size_t bytes);

  // Returns the caller behind an Authorization header, provided that it has the
  // monitor role.
  absl::StatusOr<const Caller*> AuthenticateMonitor(
      std::string_view authorization) const;

  // The next three are for the metrics.
  // REQUIRES: `caller` came from AuthenticateMonitor.
  Figures ReadFigures(const Caller& caller) const;
  // Returns the loaded source systems that are in the caller's scope.
  std::vector<std::string> ListLoadedSystems(const Caller& caller) const;
  // Passes the status of all DataSources, subscriptions and extractor jobs in
  // the caller's scope to `visit`, a page at a time. Blocks.
  absl::Status ReadStatus(
      const Caller& caller, const std::string& system,
      const std::function<void(const StatusPage&)>& visit) const;

  Threads& threads() const { return *backend_.threads; }

 private:
  friend class Call;

  absl::Status Admit(Call& call, Quota quota, std::string_view authorization);
  // Fails once the service is stopping, but keeps the call even then.
  absl::Status Add(const CallPtr& call) ABSL_LOCKS_EXCLUDED(mutex_);
  void Remove(const CallPtr& call) ABSL_LOCKS_EXCLUDED(mutex_);
  // Posts a task that drops reads or uploads of that quota which are past the
  // stall limit, the longest stalled first: enough of them to free `bytes`, or
  // just one if that is 0.
  void DropStalledCalls(Quota quota, size_t bytes);
  std::vector<std::pair<Call::Stall, CallPtr>> ListStalledCalls(Quota quota)
      ABSL_LOCKS_EXCLUDED(mutex_);

  const Backend backend_;
  const Tokens& tokens_;
  Quotas quotas_;
  const absl::Duration stall_limit_;
  // A task of DropStalledCalls is waiting.
  std::atomic<bool> is_dropping_ = false;
  CallCounts counts_;

  Mutex mutex_;
  Condition all_calls_closed_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::set<CallPtr> calls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
