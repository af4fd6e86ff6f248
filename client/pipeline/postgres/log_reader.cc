#include "client/pipeline/postgres/log_reader.h"

#include "absl/time/clock.h"
#include "base/try.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

// A LUW of this size still travels in one message, which is the faster route.
constexpr uint64_t kFullLuwBytes = uint64_t{3} << 19;

constexpr absl::Duration kLongestRead = absl::Seconds(1);
constexpr absl::Duration kLongestWaitForMessage = absl::Milliseconds(100);
// The source drops a reader that has been silent for wal_sender_timeout.
constexpr absl::Duration kStatusInterval = absl::Milliseconds(500);
constexpr uint64_t kMessagesBetweenLooksAtClock = 256;

}  // namespace

LogReader::LogReader(Turn& turn, ReplicationConnection connection,
                     Lsn slot_confirmed, LogPosition position, int money_places)
    : turn_(turn),
      connection_(std::move(connection)),
      mapper_(turn.tables(), money_places),
      position_(std::move(position)),
      awaits_last_commit_(position_.last_commit >= slot_confirmed) {}

absl::Status LogReader::ReadSome(PendingLuw& luw, absl::Duration linger,
                                 std::optional<Lsn> goal) {
  absl::Time deadline = absl::Now() + kLongestRead;
  while (why_broken_.empty() && stale_tables().empty()) {
    const absl::Duration wait =
        open_commit_ ? kLongestWaitForMessage
                     : std::min(deadline - absl::Now(), kLongestWaitForMessage);
    DQ_ASSIGN(const bool has_message, Receive(wait));
    if (has_message) {
      DQ_TRY(Handle(luw));
    }
    if (open_commit_) {
      continue;
    }
    const absl::Time now = absl::Now();
    if (has_message && message_.kind == LogMessage::Kind::kCommit) {
      deadline = std::min(deadline, now + linger);
    }
    // A source that shuts down waits until we have confirmed all.
    const bool is_asked = has_message && message_.wants_reply &&
                          message_.kind == LogMessage::Kind::kKeepalive;
    const bool is_at_goal = goal && position_.lsn >= *goal;
    if (!is_replaying_ &&
        (now >= deadline || luw.bytes() >= kFullLuwBytes || is_asked ||
         is_at_goal || luw.has_rows_for_history())) {
      break;
    }
    if (now >= deadline) {
      deadline = now + kLongestRead;
    }
  }
  return absl::OkStatus();
}

absl::Status LogReader::ReadUpTo(PendingLuw& luw, Lsn end) {
  while (why_broken_.empty() && (is_replaying_ || position_.lsn < end)) {
    DQ_ASSIGN(const bool has_message, Receive(kLongestWaitForMessage));
    if (!has_message) {
      continue;
    }
    DQ_TRY(Handle(luw));
    if (open_commit_ >= end) {
      position_.lsn = std::max(position_.lsn, end);
      break;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> LogReader::Receive(absl::Duration wait) {
  const auto received =
      connection_.Receive(std::max(wait, absl::Milliseconds(1)));
  // The source would stop at the same place each time.
  if (ReasonOf(received.status()) == Reason::kInvalidRecord) {
    why_broken_ = fmt::format("the log has text that cannot be sent ({})",
                              MessageOf(received.status()));
    return false;
  }
  DQ_TRY(received.status());
  const std::optional<std::string_view> bytes = *received;
  if (!bytes || ++messages_ % kMessagesBetweenLooksAtClock == 0) {
    DQ_TRY(turn_.Check());
    if (absl::Now() >= next_status_) {
      // The answer tells how far the source has come.
      DQ_TRY(SendStatus(/*wants_reply=*/true));
    }
  }
  if (!bytes) {
    return false;
  }
  DQ_TRY(message_.Parse(*bytes));
  return true;
}

absl::Status LogReader::Handle(PendingLuw& luw) {
  switch (message_.kind) {
    case LogMessage::Kind::kKeepalive:
      if (!open_commit_) {
        CompareHistory(message_.lsn, std::nullopt);
        position_.lsn = std::max(position_.lsn, message_.lsn);
      }
      return message_.wants_reply ? SendStatus(/*wants_reply=*/false)
                                  : absl::OkStatus();
    case LogMessage::Kind::kBegin:
      CompareHistory(message_.lsn, message_.commit_time);
      open_commit_ = message_.lsn;
      open_commit_time_ = message_.commit_time;
      return absl::OkStatus();
    case LogMessage::Kind::kRelation:
      mapper_.Describe(message_);
      return absl::OkStatus();
    case LogMessage::Kind::kOther:
      return absl::OkStatus();
    default:
      break;
  }
  if (!open_commit_) {
    return Error(Reason::kUnsupported,
                 "the source sent a change outside any transaction");
  }
  if (message_.kind != LogMessage::Kind::kCommit) {
    return is_replaying_ ? absl::OkStatus()
                         : mapper_.Apply(message_, *open_commit_, luw);
  }
  if (!is_replaying_) {
    position_.lsn = message_.lsn;
    position_.last_commit = *open_commit_;
    position_.last_commit_time = open_commit_time_;
  }
  open_commit_.reset();
  return absl::OkStatus();
}

void LogReader::CompareHistory(Lsn lsn, std::optional<int64_t> commit_time) {
  if (!is_replaying_) {
    return;
  }
  bool has_diverged = false;
  if (lsn >= position_.lsn) {
    is_replaying_ = false;
    has_diverged = awaits_last_commit_;
  } else if (commit_time && lsn >= position_.last_commit) {
    awaits_last_commit_ = false;
    has_diverged = lsn != position_.last_commit ||
                   commit_time != position_.last_commit_time;
  }
  if (has_diverged) {
    why_broken_ = "the source was restored to an earlier state";
  }
}

absl::Time LogReader::last_commit_time() const {
  return absl::FromCivil(absl::CivilDay(2000, 1, 1), absl::UTCTimeZone()) +
         absl::Microseconds(position_.last_commit_time);
}

absl::Status LogReader::SendStatus(bool wants_reply) {
  next_status_ = absl::Now() + kStatusInterval;
  return connection_.Send(StatusUpdate(confirmed_, wants_reply));
}

absl::Status LogReader::Confirm() {
  confirmed_ = position_.lsn;
  return SendStatus(/*wants_reply=*/false);
}

}  // namespace deltaq::pipeline
