#include "storage/postgres/session_pool.h"

#include <chrono>
#include <utility>

#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"

namespace deltaq::storage::postgres {
namespace {

constexpr size_t kMaxSessions = 16;
constexpr std::chrono::seconds kMaxWaitForSession(10);

bool MayStillAnswer(StoreSession::Silence& silence, StoreSession& second) {
  using enum StoreSession::Activity;
  const StoreSession::Activity activity = second.ActivityOf(silence.session_id);
  if (activity != kWaitsForClient) {
    silence.mutual_waits = 0;
    return activity == kWorking;
  }
  // The first time, the answer may be on its way.
  if (++silence.mutual_waits == 1) {
    return true;
  }
  // Its locks would hold up the next claim.
  second.Terminate(silence.session_id).IgnoreError();
  return false;
}

}  // namespace

TransactionResult SessionPool::Run(std::span<const Statement> statements) {
  auto session = Borrow();
  if (!session.ok()) {
    return {session.status()};
  }
  TransactionResult transaction = (*session)->Run(statements);
  GiveBack(*std::move(session));
  return transaction;
}

absl::StatusOr<pq::Result> SessionPool::Query(const Statement& statement) {
  TransactionResult transaction = Run({&statement, 1});
  DQ_TRY(transaction.status);
  return std::move(transaction.results.front());
}

absl::StatusOr<std::unique_ptr<StoreSession>> SessionPool::Connect() {
  return StoreSession::Open(url_,
                            std::bind_front(&SessionPool::KeepWaiting, this));
}

absl::StatusOr<std::unique_ptr<StoreSession>> SessionPool::Borrow() {
  {
    const auto deadline = std::chrono::steady_clock::now() + kMaxWaitForSession;
    const MutexLock lock(mutex_);
    while (borrowed_ == kMaxSessions &&
           given_back_.WaitUntil(mutex_, deadline)) {
    }
    if (borrowed_ == kMaxSessions) {
      return Error(Reason::kOverloaded,
                   "every connection to PostgreSQL is busy; if this lasts, "
                   "check that its synchronous standby is running");
    }
    ++borrowed_;
    while (!idle_.empty()) {
      std::unique_ptr<StoreSession> session = std::move(idle_.back());
      idle_.pop_back();
      if (session->usable()) {
        return session;
      }
    }
  }
  auto session = Connect();
  if (!session.ok()) {
    GiveBack(nullptr);
  }
  return session;
}

void SessionPool::GiveBack(std::unique_ptr<StoreSession> session) {
  const MutexLock lock(mutex_);
  DQ_CHECK(borrowed_ > 0, "only a borrowed session is given back");
  --borrowed_;
  if (session != nullptr) {
    idle_.push_back(std::move(session));
  }
  given_back_.NotifyOne();
}

bool SessionPool::KeepWaiting(StoreSession::Silence& silence) {
  if (!shutting_down_) {
    const auto second = StoreSession::Open(url_, nullptr);
    if (second.ok() && MayStillAnswer(silence, **second)) {
      return true;
    }
  }
  // The idle sessions lead to the same host, and each would wait just as long.
  const MutexLock lock(mutex_);
  idle_.clear();
  return false;
}

}  // namespace deltaq::storage::postgres
