#pragma once

// Connections to a PostgreSQL source. All of them spell values alike, so that a
// row reads the same from a copy as from the log.

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/postgres/pq.h"
#include "client/pipeline/postgres/log_position.h"
#include "client/pipeline/turn.h"
#include "client/sql/connection.h"

namespace deltaq::pipeline {

// Gives a session the settings that reading a source relies on.
absl::Status SetUpSourceSession(sql::Connection& database);

// Opens an ordinary connection with those settings.
absl::StatusOr<std::unique_ptr<sql::Connection>> OpenSourceSession(
    const std::string& url);

// A connection in the replication protocol. Errors are classified as those of
// sql::Connection are. The names of slots and publications need no quotes.
class ReplicationConnection {
 public:
  static absl::StatusOr<ReplicationConnection> Open(const std::string& url);

  // A slot is ready once all transactions that have written, and were open at
  // the call, have ended. These three wait for that, or for the slot's user to
  // leave, until turn.Check() fails.

  // Returns the position from which the new slot has every transaction.
  absl::StatusOr<Lsn> CreateSlot(const std::string& slot, Turn& turn);
  absl::Status DropSlot(const std::string& slot, Turn& turn);

  // A snapshot of exactly the transactions that committed before `lsn`. Another
  // session can import it until this connection is used again or closed.
  struct ExportedSnapshot {
    std::string name;
    Lsn lsn = 0;
  };
  absl::StatusOr<ExportedSnapshot> ExportSnapshot(Turn& turn);

  // Starts the stream at the slot's confirmed position. If another process is
  // still using the slot after some seconds, this fails as busy.
  absl::Status Start(const std::string& slot, const std::string& publication,
                     Turn& turn);

  // Returns the next message, valid until the next call, or nullopt if none
  // comes within `wait`. Fails with kInvalidRecord if the source cannot convert
  // some text in its log to UTF-8.
  absl::StatusOr<std::optional<std::string_view>> Receive(absl::Duration wait);
  absl::Status Send(std::string_view message);

 private:
  explicit ReplicationConnection(std::unique_ptr<pq::Session> session);

  // Returns the command's first result, even if that is an error. `waits_for`
  // is told to the user if the command takes long.
  absl::StatusOr<pq::Result> Command(const std::string& command, Turn& turn,
                                     std::string_view waits_for);
  absl::StatusOr<pq::Result> CreateSlotWith(const std::string& slot,
                                            std::string_view options,
                                            Turn& turn);

  std::unique_ptr<pq::Session> session_;
};

}  // namespace deltaq::pipeline
