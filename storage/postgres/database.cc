#include "storage/postgres/database.h"

#include <chrono>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"

namespace deltaq::storage::postgres {
namespace {

constexpr size_t kMaxConnections = 16;
constexpr std::chrono::seconds kMaxWaitForConnection(10);

}  // namespace

Transaction Database::Run(std::span<const Statement> statements) {
  auto connection = Borrow();
  if (!connection.ok()) {
    return {connection.status()};
  }
  Transaction transaction = (*connection)->Run(statements);
  GiveBack(*std::move(connection));
  return transaction;
}

absl::StatusOr<Rows> Database::Query(const Statement& statement) {
  Transaction transaction = Run({&statement, 1});
  DQ_TRY(transaction.status);
  return std::move(transaction.results.front());
}

absl::StatusOr<std::unique_ptr<Connection>> Database::Connect() {
  return Connection::Open(url_, std::bind_front(&Database::KeepWaiting, this));
}

absl::StatusOr<std::unique_ptr<Connection>> Database::Borrow() {
  std::unique_lock lock(mutex_);
  if (!given_back_.wait_for(lock, kMaxWaitForConnection,
                            [&] { return borrowed_ < kMaxConnections; })) {
    return Error(Reason::kOverloaded,
                 "every connection to PostgreSQL is busy; if this lasts, check "
                 "that its synchronous standby is running");
  }
  ++borrowed_;
  while (!idle_.empty()) {
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    if (connection->usable()) {
      return connection;
    }
  }
  lock.unlock();
  auto connection = Connect();
  if (!connection.ok()) {
    GiveBack(nullptr);
  }
  return connection;
}

void Database::GiveBack(std::unique_ptr<Connection> connection) {
  const std::lock_guard lock(mutex_);
  --borrowed_;
  if (connection != nullptr) {
    idle_.push_back(std::move(connection));
  }
  given_back_.notify_one();
}

bool Database::KeepWaiting(const std::string& session) {
  if (patient_) {
    const auto witness = Connection::Open(url_, nullptr);
    if (witness.ok() && (*witness)->Sees(session)) {
      return true;
    }
  }
  // They lead to the same host, and each would cost another silence.
  const std::lock_guard lock(mutex_);
  idle_.clear();
  return false;
}

}  // namespace deltaq::storage::postgres
