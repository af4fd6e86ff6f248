#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/postgres/pq.h"

namespace deltaq::storage::postgres {

// Refuses a URL that libpq would quote in an error, password and all.
absl::Status CheckUrl(const std::string& url);

// Parameters and results travel in PostgreSQL's binary format, in which text
// and bytea are just their bytes. The SQL casts each parameter to its type.
struct Statement {
  std::string sql;
  std::vector<std::string> parameters;
};

// These two encode a parameter of the type that they name.
std::string Bigint(uint64_t number);
std::string ByteaArray(std::span<const std::string_view> elements);

// REQUIRES: the value is a bigint, and not null.
uint64_t BigintAt(const pq::Result& result, int row, int column);
// REQUIRES: the first column is text.
std::vector<std::string> FirstColumn(const pq::Result& result);

struct TransactionResult {
  absl::Status status;
  // True if the status is an error, and yet the transaction may have committed.
  bool in_doubt = false;
  // On success, holds one result for each statement.
  std::vector<pq::Result> results;
};

// A session on the primary, with the settings that the store's guarantees need.
// Not thread-safe.
class StoreSession {
 public:
  // A call that gets no answer.
  struct Silence {
    std::string session_id;
    // How often in a row the server was found to wait for this client.
    int mutual_waits = 0;
  };
  // Called whenever the server has been silent for some seconds. The call fails
  // unless it returns true.
  using KeepWaiting = std::function<bool(Silence&)>;

  enum class Activity : uint8_t { kGone, kWorking, kWaitsForClient };

  // If `keep_waiting` is null, the first silence is an error.
  // REQUIRES: the URL has passed CheckUrl.
  static absl::StatusOr<std::unique_ptr<StoreSession>> Open(
      const std::string& url, KeepWaiting keep_waiting);

  // Use Open, which also configures the session.
  explicit StoreSession(std::unique_ptr<pq::Session> session);

  // Runs the statements as one transaction, in one round trip. Each statement
  // sees what was committed when it began. Nothing is ever cancelled, because a
  // commit that waits for a standby would then become visible without it.
  // REQUIRES: no earlier call has failed.
  TransactionResult Run(std::span<const Statement> statements);
  // Runs one statement as a transaction of its own.
  absl::StatusOr<pq::Result> Query(const Statement& statement);

  // Returns false after any failure, and once the server has hung up.
  bool usable() const;

  // These two concern another session on this session's server.
  Activity ActivityOf(const std::string& session_id);
  absl::Status Terminate(const std::string& session_id);

 private:
  absl::Status Configure();
  // Returns one flag for each result to come: true for a statement's result,
  // and false for that of its preparation.
  absl::StatusOr<std::vector<bool>> Send(std::span<const Statement> statements);
  TransactionResult Receive(const std::vector<bool>& expected);
  absl::StatusOr<pq::Result> NextResult();
  absl::Status LostConnectionError() const;

  const std::unique_ptr<pq::Session> session_;
  KeepWaiting keep_waiting_;
  // Tells this session from every other, on any server.
  std::string id_;
  // Maps the SQL of each prepared statement to its name.
  std::map<std::string, std::string> prepared_;
  bool failed_ = false;
  bool standby_skipped_ = false;
};

}  // namespace deltaq::storage::postgres
