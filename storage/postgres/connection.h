#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/postgres/statement.h"

struct pg_conn;

namespace deltaq::storage::postgres {

// Refuses a URL that libpq would quote in an error, password and all.
absl::Status CheckUrl(const std::string& url);

struct Transaction {
  absl::Status status;
  // It failed, and yet may have been committed.
  bool in_doubt = false;
  // On success, one for each statement.
  std::vector<Rows> results;
};

// One session on the primary. Calls come one at a time.
class Connection {
 public:
  // Asked after every few seconds of silence, with the silent session.
  using KeepWaiting = std::function<bool(const std::string&)>;

  // The URL has passed CheckUrl. Without `keep_waiting`, silence is an error.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(
      const std::string& url, KeepWaiting keep_waiting);

  explicit Connection(pg_conn* connection);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Runs the statements as one transaction, in one round trip. Each sees what
  // was committed when it began. Nothing is ever cancelled: a commit that waits
  // for a standby would become visible without it.
  Transaction Run(std::span<const Statement> statements);
  absl::StatusOr<Rows> Query(const Statement& statement);

  // False after any failure, and once the server has hung up.
  bool usable() const;

  // Whether another connection's session lives, on the same server as this one.
  bool Sees(const std::string& session);

 private:
  absl::Status Configure();
  // For each result to come, whether it is a statement's.
  absl::StatusOr<std::vector<bool>> Send(std::span<const Statement> statements);
  Transaction Receive(const std::vector<bool>& expected);
  absl::StatusOr<Rows> NextResult();
  absl::Status Lost() const;

  pg_conn* const connection_;
  KeepWaiting keep_waiting_;
  // Tells this session from every other, on any server.
  std::string session_;
  // The names of prepared statements, by their SQL.
  std::map<std::string, std::string> prepared_;
  bool failed_ = false;
  bool standby_skipped_ = false;
};

}  // namespace deltaq::storage::postgres
