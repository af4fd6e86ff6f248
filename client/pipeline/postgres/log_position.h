#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace deltaq::pipeline {

// A position in PostgreSQL's write-ahead log.
using Lsn = uint64_t;

// These two use PostgreSQL's spelling, such as "0/16B3748".
std::string FormatLsn(Lsn lsn);
std::optional<Lsn> ParseLsn(std::string_view text);

// Whose log it is. Positions in one history mean nothing in another.
struct LogHistory {
  // The cluster's system identifier, and the database's OID.
  std::string database;
  std::string timeline;
  // Changes whenever the publication is replaced or its options are altered.
  // "none" if there is no publication.
  std::string publication;
};

// How far a pipeline has read the log.
struct LogPosition {
  // Returns nullopt for any text that ToString did not write.
  static std::optional<LogPosition> Parse(std::string_view text);
  std::string ToString() const;

  // Every transaction whose commit record starts before this is queued.
  Lsn lsn = 0;
  // The last transaction that was read, or zeros. A source that was restored
  // from a copy of its files does not have it, however far its log has grown.
  Lsn last_commit = 0;
  int64_t last_commit_time = 0;
  LogHistory history;
};

}  // namespace deltaq::pipeline
