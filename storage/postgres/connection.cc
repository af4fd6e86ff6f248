#include "storage/postgres/connection.h"

#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "storage/store.h"

namespace deltaq::storage::postgres {
namespace {

constexpr int kSilenceMilliseconds = 4000;

// The join skips settings that the server's release does not have. No timeout
// may end a call, every plan is a walk along a primary key, and the server
// drops a vanished client as quickly as the client drops a vanished server.
constexpr const char* kSessionSettings = R"sql(
  SELECT set_config(name, wanted, false)
  FROM pg_settings JOIN (VALUES
    ('synchronous_commit',
     CASE current_setting('synchronous_commit')
       WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END),
    ('default_transaction_isolation', 'read committed'),
    ('client_min_messages', 'warning'),
    ('statement_timeout', '0'), ('lock_timeout', '0'),
    ('transaction_timeout', '0'), ('idle_session_timeout', '0'),
    ('plan_cache_mode', 'force_generic_plan'), ('jit', 'off'),
    ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'),
    ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'),
    ('tcp_keepalives_idle', '4'), ('tcp_keepalives_interval', '2'),
    ('tcp_keepalives_count', '3')
  ) AS settings (name, wanted) USING (name))sql";

std::string SessionsWhere(std::string_view condition) {
  return fmt::format(
      "SELECT session FROM pg_stat_activity,"
      " concat(pid, ' ', extract(epoch FROM backend_start)) AS session"
      " WHERE {}",
      condition);
}

std::string_view ErrorField(const pg_result* result, int field) {
  const char* text = PQresultErrorField(result, field);
  return text == nullptr ? "" : text;
}

absl::Status DatabaseError(Reason reason, std::string message) {
  std::ranges::replace_if(message, absl::ascii_isspace, ' ');
  absl::RemoveExtraAsciiWhitespace(&message);
  return Error(reason, "PostgreSQL: " + message);
}

absl::Status ServerError(const pg_result* result) {
  const std::string_view state = ErrorField(result, PG_DIAG_SQLSTATE);
  const std::string message(ErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
  if (state == "DQ001") {  // Raised by deltaq.claimed, with the system's name.
    return NotOwnerError(ErrorField(result, PG_DIAG_MESSAGE_DETAIL), "");
  }
  if (state == "XX001" || state == "XX002") {
    return DatabaseError(Reason::kDamaged, message);
  }
  return DatabaseError(
      state == "53100" ? Reason::kDiskFull : Reason::kUnavailable, message);
}

}  // namespace

absl::Status CheckUrl(const std::string& url) {
  if (!url.starts_with("postgresql://") && !url.starts_with("postgres://")) {
    return Error(Reason::kInvalidArgument,
                 "the store's URL must start with postgresql://");
  }
  // After a bare @ or / in a password, libpq takes the rest for a host or port.
  const size_t at = url.rfind('@');
  const bool ambiguous = at != std::string::npos &&
                         at != url.find_first_of("@/", url.find("//") + 2);
  PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
  const bool parsed = options != nullptr;
  PQconninfoFree(options);
  if (ambiguous || !parsed) {
    return Error(Reason::kInvalidArgument,
                 "the store's URL is malformed or has an unknown parameter; in "
                 "names and passwords, write @ as %40, / as %2F and % as %25");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(
    const std::string& url, KeepWaiting keep_waiting) {
  // The URL overrides what stands before it, and not what stands after.
  const std::pair<const char*, const char*> options[] = {
      {"application_name", "deltaqd"},
      {"connect_timeout", "3"},
      {"keepalives_idle", "4"},
      {"keepalives_interval", "2"},
      {"keepalives_count", "3"},
      {"dbname", url.c_str()},
      {"target_session_attrs", "read-write"},
      {"client_encoding", "UTF8"},
      {nullptr, nullptr}};
  std::vector<const char*> keywords;
  std::vector<const char*> values;
  for (const auto& [keyword, value] : options) {
    keywords.push_back(keyword);
    values.push_back(value);
  }
  auto connection = std::make_unique<Connection>(
      PQconnectdbParams(keywords.data(), values.data(), /*expand_dbname=*/1));
  DQ_TRY(connection->Configure());
  connection->keep_waiting_ = std::move(keep_waiting);
  return connection;
}

Connection::Connection(pg_conn* connection) : connection_(connection) {}

Connection::~Connection() { PQfinish(connection_); }

absl::Status Connection::Configure() {
  if (PQstatus(connection_) != CONNECTION_OK ||
      PQsetnonblocking(connection_, 1) != 0 ||
      PQenterPipelineMode(connection_) == 0) {
    return Lost();
  }
  // If somebody cancels a commit's wait for the standby, the commit reports
  // success, and this warning is the only sign. Its text is translated.
  PQsetNoticeReceiver(
      connection_,
      [](void* self, const pg_result* notice) {
        static_cast<Connection*>(self)->standby_skipped_ |=
            ErrorField(notice, PG_DIAG_SOURCE_FUNCTION) == "SyncRepWaitForLSN";
      },
      this);
  DQ_TRY(Query({kSessionSettings}).status());
  DQ_TRY(
      Query({fmt::format("SET deltaq.format = {}", kFormatVersion)}).status());
  DQ_ASSIGN(const Rows own, Query({SessionsWhere("pid = pg_backend_pid()")}));
  session_ = own.Texts().at(0);
  return absl::OkStatus();
}

Transaction Connection::Run(std::span<const Statement> statements) {
  const auto expected = Send(statements);
  Transaction transaction =
      expected.ok() ? Receive(*expected)
                    : Transaction{expected.status(), /*in_doubt=*/true};
  failed_ |= !transaction.status.ok();
  return transaction;
}

absl::StatusOr<Rows> Connection::Query(const Statement& statement) {
  Transaction transaction = Run({&statement, 1});
  DQ_TRY(transaction.status);
  return std::move(transaction.results.front());
}

bool Connection::usable() const {
  // An idle session is sent nothing but its farewell.
  pollfd socket{PQsocket(connection_), POLLIN, 0};
  return !failed_ && poll(&socket, 1, 0) == 0;
}

bool Connection::Sees(const std::string& session) {
  const auto found = Query({SessionsWhere("session = $1::text"), {session}});
  return found.ok() && found->size() > 0;
}

absl::StatusOr<std::vector<bool>> Connection::Send(
    std::span<const Statement> statements) {
  std::vector<bool> expected;
  for (const Statement& statement : statements) {
    const auto [entry, is_new] =
        prepared_.try_emplace(statement.sql, std::to_string(prepared_.size()));
    const char* name = entry->second.c_str();
    if (is_new) {
      if (!PQsendPrepare(connection_, name, statement.sql.c_str(), 0,
                         nullptr)) {
        return Lost();
      }
      expected.push_back(false);
    }
    std::vector<const char*> values;
    std::vector<int> lengths;
    for (const std::string& parameter : statement.parameters) {
      values.push_back(parameter.data());
      lengths.push_back(static_cast<int>(parameter.size()));
    }
    constexpr int kBinary = 1;
    const std::vector<int> formats(values.size(), kBinary);
    if (!PQsendQueryPrepared(connection_, name, static_cast<int>(values.size()),
                             values.data(), lengths.data(), formats.data(),
                             kBinary)) {
      return Lost();
    }
    expected.push_back(true);
  }
  if (!PQpipelineSync(connection_)) {
    return Lost();
  }
  return expected;
}

Transaction Connection::Receive(const std::vector<bool>& expected) {
  Transaction transaction;
  // The commit's own result follows those of the statements.
  for (size_t i = 0; i <= expected.size(); ++i) {
    const bool is_commit = i == expected.size();
    absl::StatusOr<Rows> result = NextResult();
    if (!result.ok()) {
      return {result.status(), /*in_doubt=*/true};
    }
    if (PQresultStatus(result->get()) == PGRES_FATAL_ERROR) {
      // Without a state, the error is libpq's and not the server's.
      return ErrorField(result->get(), PG_DIAG_SQLSTATE).empty()
                 ? Transaction{Lost(), /*in_doubt=*/true}
                 : Transaction{ServerError(result->get()), is_commit};
    }
    if (!is_commit && expected[i]) {
      transaction.results.push_back(*std::move(result));
    }
  }
  if (standby_skipped_) {
    return {DatabaseError(Reason::kUnavailable,
                          "the wait for the standby was cancelled"),
            /*in_doubt=*/true};
  }
  return transaction;
}

absl::StatusOr<Rows> Connection::NextResult() {
  // A null stands between the results of two commands.
  for (int nulls = 0; nulls < 2;) {
    const int unsent = PQflush(connection_);
    if (unsent < 0) {
      break;
    }
    if (!PQisBusy(connection_)) {
      if (pg_result* result = PQgetResult(connection_)) {
        return Rows(result);
      }
      ++nulls;
      continue;
    }
    pollfd socket{PQsocket(connection_),
                  static_cast<short>(unsent > 0 ? POLLIN | POLLOUT : POLLIN),
                  0};
    if (poll(&socket, 1, kSilenceMilliseconds) == 0 &&
        !(keep_waiting_ && keep_waiting_(session_))) {
      return DatabaseError(Reason::kUnavailable, "the server does not answer");
    }
    if (!PQconsumeInput(connection_)) {
      break;
    }
  }
  return Lost();
}

absl::Status Connection::Lost() const {
  return DatabaseError(Reason::kUnavailable, PQerrorMessage(connection_));
}

}  // namespace deltaq::storage::postgres
