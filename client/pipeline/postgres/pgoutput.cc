#include "client/pipeline/postgres/pgoutput.h"

#include "absl/time/clock.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

// Reads numbers in network byte order. Past the end it returns zeros and empty
// text, and is no longer ok.
class MessageBytes {
 public:
  explicit MessageBytes(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool at_end() const { return rest_.empty(); }
  void Refuse() { ok_ = false; }

  std::string_view Take(size_t size) {
    ok_ = ok_ && size <= rest_.size();
    const std::string_view taken = rest_.substr(0, ok_ ? size : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint64_t Number(size_t size) {
    uint64_t number = 0;
    for (const char byte : Take(size)) {
      number = (number << 8) | static_cast<unsigned char>(byte);
    }
    return number;
  }

  char Letter() { return static_cast<char>(Number(1)); }

  // Reads text that ends with a NUL.
  std::string_view Name() {
    const std::string_view name = Take(rest_.find('\0'));
    Take(1);
    return name;
  }

  void SkipRest() { rest_ = {}; }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

void ReadLogRow(MessageBytes& in, std::vector<LogCell>& row) {
  for (uint64_t left = in.Number(2); left > 0 && in.ok(); --left) {
    LogCell& cell = row.emplace_back();
    cell.kind = static_cast<LogCell::Kind>(in.Letter());
    if (cell.kind == LogCell::Kind::kText) {
      cell.text = in.Take(in.Number(4));
    } else if (cell.kind != LogCell::Kind::kNull &&
               cell.kind != LogCell::Kind::kUnchanged) {
      in.Refuse();
    }
  }
}

void ReadRowChange(MessageBytes& in, LogMessage& message) {
  message.relation = in.Number(4);
  message.old_row.clear();
  message.new_row.clear();
  char part = in.Letter();
  message.old_row_is_whole = part == 'O';
  if (part == 'K' || part == 'O') {
    ReadLogRow(in, message.old_row);
    if (message.kind == LogMessage::Kind::kDelete) {
      return;
    }
    part = in.Letter();
  }
  if (part != 'N' || message.kind == LogMessage::Kind::kDelete) {
    in.Refuse();
  }
  ReadLogRow(in, message.new_row);
}

void ReadRelation(MessageBytes& in, LogMessage& message) {
  message.relation = in.Number(4);
  in.Name();   // The schema.
  in.Name();   // The table.
  in.Take(1);  // The kind of replica identity.
  message.columns.clear();
  for (uint64_t left = in.Number(2); left > 0 && in.ok(); --left) {
    LogColumn& column = message.columns.emplace_back();
    column.in_identity = (in.Number(1) & 1) != 0;
    column.name = in.Name();
    in.Take(8);  // The type and its modifier.
  }
}

void ReadPluginMessage(MessageBytes& in, LogMessage& message) {
  using Kind = LogMessage::Kind;
  switch (const char letter = in.Letter()) {
    case 'B':
      message.kind = Kind::kBegin;
      message.lsn = in.Number(8);
      message.commit_time = static_cast<int64_t>(in.Number(8));
      in.Take(4);  // The transaction's id.
      return;
    case 'C':
      message.kind = Kind::kCommit;
      in.Take(9);  // Flags, and the start of the commit record.
      message.lsn = in.Number(8);
      in.Take(8);  // The commit's time.
      return;
    case 'R':
      message.kind = Kind::kRelation;
      ReadRelation(in, message);
      return;
    case 'I':
    case 'U':
    case 'D':
      message.kind = letter == 'I'   ? Kind::kInsert
                     : letter == 'U' ? Kind::kUpdate
                                     : Kind::kDelete;
      ReadRowChange(in, message);
      return;
    case 'T': {
      message.kind = Kind::kTruncate;
      message.truncated.clear();
      uint64_t left = in.Number(4);
      in.Take(1);  // CASCADE and RESTART IDENTITY.
      for (; left > 0 && in.ok(); --left) {
        message.truncated.push_back(in.Number(4));
      }
      return;
    }
    case 'O':
    case 'Y':
      message.kind = Kind::kOther;
      in.SkipRest();
      return;
    default:
      in.Refuse();
  }
}

void AppendNumber(uint64_t number, std::string& out) {
  for (int shift = 56; shift >= 0; shift -= 8) {
    out += static_cast<char>(number >> shift);
  }
}

}  // namespace

absl::Status LogMessage::Parse(std::string_view bytes) {
  MessageBytes in(bytes);
  const char envelope = in.Letter();
  if (envelope == 'k') {
    kind = Kind::kKeepalive;
    lsn = in.Number(8);
    in.Take(8);  // The server's clock.
    wants_reply = in.Number(1) != 0;
  } else if (envelope == 'w') {
    in.Take(24);  // Two positions, and the server's clock.
    ReadPluginMessage(in, *this);
  } else {
    in.Refuse();
  }
  if (in.ok() && in.at_end()) {
    return absl::OkStatus();
  }
  return Error(Reason::kUnsupported,
               fmt::format("the source sent a replication message of {} bytes "
                           "that is not one of pgoutput's",
                           bytes.size()));
}

std::string StatusUpdate(Lsn confirmed, bool wants_reply) {
  constexpr absl::Time kYear2000 = absl::FromUnixSeconds(946'684'800);
  std::string message = "r";
  AppendNumber(confirmed, message);  // Written.
  AppendNumber(confirmed, message);  // Flushed.
  AppendNumber(confirmed, message);  // Applied.
  AppendNumber(absl::ToInt64Microseconds(absl::Now() - kYear2000), message);
  message += static_cast<char>(wants_reply);
  return message;
}

}  // namespace deltaq::pipeline
