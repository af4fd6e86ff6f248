#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/pipeline/postgres/change_mapper.h"
#include "client/pipeline/postgres/replication.h"

namespace deltaq::pipeline {

// Reads whole transactions from a slot's stream into LUWs.
//
// The stream begins at the slot's confirmed position, which may lie before
// ours. The transactions between them are already queued. They are compared
// with the last one that we remember, to find out whether this is still the
// same log.
class LogReader {
 public:
  // `connection` has started its stream. The turn must outlive this.
  LogReader(Turn& turn, ReplicationConnection connection, Lsn slot_confirmed,
            LogPosition position, int money_places);

  // Returns once the LUW is large enough, `linger` has passed since its first
  // transaction, a table has become stale, or about a second has passed. With a
  // `goal`, it also returns once the position has reached that.
  absl::Status ReadSome(PendingLuw& luw, absl::Duration linger,
                        std::optional<Lsn> goal);

  // Reads exactly the transactions whose commit records start before `end`. No
  // other read may follow.
  absl::Status ReadUpTo(PendingLuw& luw, Lsn end);

  // Where the LUW ends after the last read.
  const LogPosition& position() const { return position_; }
  // Why this log cannot continue what is queued, or an empty string. Each read
  // returns as soon as this is known.
  const std::string& why_broken() const { return why_broken_; }
  const std::map<Table*, std::string>& stale_tables() const {
    return mapper_.stale_tables();
  }

  // Lets the slot forget the log before position(). REQUIRES: that position is
  // stored on the server.
  absl::Status Confirm();

  // When the source committed the last transaction that was read.
  absl::Time last_commit_time() const;

 private:
  // Returns whether a message has come into `message_`.
  absl::StatusOr<bool> Receive(absl::Duration wait);
  absl::Status Handle(PendingLuw& luw);
  // Takes the news that the stream has reached a commit record or a position.
  void CompareHistory(Lsn lsn, std::optional<int64_t> commit_time);
  absl::Status SendStatus(bool wants_reply);

  Turn& turn_;
  ReplicationConnection connection_;
  ChangeMapper mapper_;
  LogMessage message_;
  LogPosition position_;

  // The stream is still before the position at which this reader began.
  bool is_replaying_ = true;
  // The replay has yet to show the last transaction that we remember.
  bool awaits_last_commit_;
  std::string why_broken_;

  // The start of the open transaction's commit record, and its time.
  std::optional<Lsn> open_commit_;
  int64_t open_commit_time_ = 0;

  Lsn confirmed_ = 0;
  absl::Time next_status_;
  uint64_t messages_ = 0;
};

}  // namespace deltaq::pipeline
