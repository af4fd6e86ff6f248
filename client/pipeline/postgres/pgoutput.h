#pragma once

// The messages of a logical replication stream with the plugin pgoutput, in
// version 1 of its protocol. PostgreSQL's manual describes them under "Logical
// Replication Message Formats". Views point into the message's bytes.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/pipeline/postgres/log_position.h"

namespace deltaq::pipeline {

struct LogCell {
  enum class Kind : char {
    kNull = 'n',
    // A value in the TOAST table that an update did not touch.
    kUnchanged = 'u',
    kText = 't',
  };

  Kind kind = Kind::kNull;
  std::string_view text;
};

struct LogColumn {
  std::string_view name;
  // Old rows have its value.
  bool in_identity = false;
};

// It is filled again for each message, so that its memory is reused. Only the
// members of its kind have meaning.
struct LogMessage {
  enum class Kind : uint8_t {
    // The server has sent all that committed before `lsn`.
    kKeepalive,
    // `lsn` is where the transaction's commit record starts.
    kBegin,
    // `lsn` is where the commit record ends.
    kCommit,
    // Gives the `columns` of the following changes to `relation`.
    kRelation,
    kInsert,
    kUpdate,
    kDelete,
    // Empties the `truncated` relations.
    kTruncate,
    // Origins and types, which say nothing that we need.
    kOther,
  };

  // Fails if the bytes are not a whole message of the protocol.
  absl::Status Parse(std::string_view bytes);

  Kind kind = Kind::kOther;
  Lsn lsn = 0;
  bool wants_reply = false;
  // In microseconds since the year 2000.
  int64_t commit_time = 0;
  uint32_t relation = 0;
  std::vector<LogColumn> columns;
  // An update has no old row unless its key has changed or lies in the TOAST
  // table, or the replica identity is FULL.
  std::vector<LogCell> old_row;
  bool old_row_is_whole = false;
  std::vector<LogCell> new_row;
  std::vector<uint32_t> truncated;
};

// Returns the message that lets the slot forget what lies before `confirmed`.
// Zero confirms nothing.
std::string StatusUpdate(Lsn confirmed, bool wants_reply);

}  // namespace deltaq::pipeline
