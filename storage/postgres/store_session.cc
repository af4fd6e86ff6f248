#include "storage/postgres/store_session.h"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <chrono>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "storage/store.h"

namespace deltaq::storage::postgres {
namespace {

constexpr std::chrono::seconds kMaxSilence(4);

// Commits wait for the standby, and no timeout ends a call. Every plan walks a
// primary key, whatever the statistics say. The server drops a vanished client
// as quickly as the client drops a vanished server. The join skips settings
// that the server's release does not have.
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

std::string SelectOfSessions(std::string_view column,
                             std::string_view condition) {
  return fmt::format(
      "SELECT {} FROM pg_stat_activity,"
      " concat(pid, ' ', extract(epoch FROM backend_start)) AS session"
      " WHERE {}",
      column, condition);
}

void AppendInt4(std::string& out, size_t number) {
  const uint32_t big =
      boost::endian::native_to_big(static_cast<uint32_t>(number));
  out.append(reinterpret_cast<const char*>(&big), sizeof big);
}

absl::Status DatabaseError(Reason reason, std::string message) {
  std::ranges::replace_if(message, absl::ascii_isspace, ' ');
  absl::RemoveExtraAsciiWhitespace(&message);
  return Error(reason, "PostgreSQL: " + message);
}

absl::Status ServerError(const pq::Result& error) {
  const std::string_view state = error.sqlstate();
  const std::string message(error.message());
  // deltaq.claimed raises this, with the source system's name as the detail.
  if (state == "DQ001") {
    return NotOwnerError(error.detail(), "");
  }
  // These two are data_corrupted and index_corrupted, and 53100 is disk_full.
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
  if (ambiguous || !pq::IsValidUrl(url)) {
    return Error(Reason::kInvalidArgument,
                 "the store's URL is malformed or has an unknown parameter; in "
                 "names and passwords, write @ as %40, / as %2F and % as %25");
  }
  return absl::OkStatus();
}

std::string Bigint(uint64_t number) {
  const uint64_t big = boost::endian::native_to_big(number);
  return {reinterpret_cast<const char*>(&big), sizeof big};
}

std::string ByteaArray(std::span<const std::string_view> elements) {
  constexpr size_t kByteaOid = 17;
  std::string array;
  AppendInt4(array, 1);  // The number of dimensions.
  AppendInt4(array, 0);  // Whether any element is null.
  AppendInt4(array, kByteaOid);
  AppendInt4(array, elements.size());
  AppendInt4(array, 1);  // The first element's index.
  for (const std::string_view element : elements) {
    AppendInt4(array, element.size());
    array.append(element);
  }
  return array;
}

uint64_t BigintAt(const pq::Result& result, int row, int column) {
  const std::string_view bytes = result.Value(row, column);
  DQ_CHECK(bytes.size() == sizeof(uint64_t), "the value is a bigint");
  return boost::endian::load_big_u64(
      reinterpret_cast<const unsigned char*>(bytes.data()));
}

std::vector<std::string> FirstColumn(const pq::Result& result) {
  std::vector<std::string> texts;
  texts.reserve(result.rows());
  for (int row = 0; row < result.rows(); ++row) {
    texts.emplace_back(result.Value(row, 0));
  }
  return texts;
}

absl::StatusOr<std::unique_ptr<StoreSession>> StoreSession::Open(
    const std::string& url, KeepWaiting keep_waiting) {
  auto connected =
      pq::Session::Connect(url,
                           {{"application_name", "deltaqd"},
                            {"connect_timeout", "3"},
                            {"keepalives_idle", "4"},
                            {"keepalives_interval", "2"},
                            {"keepalives_count", "3"}},
                           {{"target_session_attrs", "read-write"}});
  if (!connected.ok()) {
    return DatabaseError(Reason::kUnavailable,
                         std::string(MessageOf(connected.status())));
  }
  auto session = std::make_unique<StoreSession>(*std::move(connected));
  DQ_TRY(session->Configure());
  session->keep_waiting_ = std::move(keep_waiting);
  return session;
}

StoreSession::StoreSession(std::unique_ptr<pq::Session> session)
    : session_(std::move(session)) {}

absl::Status StoreSession::Configure() {
  if (!session_->EnterPipelineMode()) {
    return LostConnectionError();
  }
  // If somebody cancels a commit's wait for the standby, the commit reports
  // success, and a warning from this function is the only sign.
  session_->set_notice_handler([this](std::string_view function) {
    standby_skipped_ |= function == "SyncRepWaitForLSN";
  });
  const std::vector<Statement> statements = {
      {kSessionSettings},
      // The triggers in schema.cc ask for this.
      {fmt::format("SET deltaq.format = {}", kFormatVersion)},
      {SelectOfSessions("session", "pid = pg_backend_pid()")}};
  const TransactionResult transaction = Run(statements);
  DQ_TRY(transaction.status);
  id_ = FirstColumn(transaction.results.back()).at(0);
  return absl::OkStatus();
}

TransactionResult StoreSession::Run(std::span<const Statement> statements) {
  // Results of the failed call may be unread, and would pass for this one's.
  DQ_CHECK(!failed_, "a session is not used again after a failure");
  const auto expected = Send(statements);
  TransactionResult transaction =
      expected.ok() ? Receive(*expected)
                    : TransactionResult{expected.status(), /*in_doubt=*/true};
  failed_ = !transaction.status.ok();
  return transaction;
}

absl::StatusOr<pq::Result> StoreSession::Query(const Statement& statement) {
  TransactionResult transaction = Run({&statement, 1});
  DQ_TRY(transaction.status);
  return std::move(transaction.results.front());
}

bool StoreSession::usable() const {
  // The server sends an idle session nothing, except when it ends it.
  return !failed_ && !session_->HasUnreadInput();
}

StoreSession::Activity StoreSession::ActivityOf(const std::string& session_id) {
  const auto found =
      Query({SelectOfSessions("wait_event_type", "session = $1::text"),
             {session_id}});
  if (!found.ok() || found->rows() == 0) {
    return Activity::kGone;
  }
  return found->Value(0, 0) == "Client" ? Activity::kWaitsForClient
                                        : Activity::kWorking;
}

absl::Status StoreSession::Terminate(const std::string& session_id) {
  return Query({SelectOfSessions("pg_terminate_backend(pid)",
                                 "session = $1::text"),
                {session_id}})
      .status();
}

absl::StatusOr<std::vector<bool>> StoreSession::Send(
    std::span<const Statement> statements) {
  std::vector<bool> expected;
  for (const Statement& statement : statements) {
    const auto [entry, is_new] =
        prepared_.try_emplace(statement.sql, std::to_string(prepared_.size()));
    const std::string& name = entry->second;
    if (is_new) {
      if (!session_->SendPrepare(name, statement.sql)) {
        return LostConnectionError();
      }
      expected.push_back(false);
    }
    std::vector<const std::string*> parameters;
    parameters.reserve(statement.parameters.size());
    for (const std::string& parameter : statement.parameters) {
      parameters.push_back(&parameter);
    }
    if (!session_->SendPrepared(name, parameters, pq::Format::kBinary)) {
      return LostConnectionError();
    }
    expected.push_back(true);
  }
  if (!session_->SendSync()) {
    return LostConnectionError();
  }
  return expected;
}

TransactionResult StoreSession::Receive(const std::vector<bool>& expected) {
  using Kind = pq::Result::Kind;
  TransactionResult transaction;
  // The commit's own result follows those of the statements.
  for (size_t i = 0; i <= expected.size(); ++i) {
    const bool is_commit = i == expected.size();
    absl::StatusOr<pq::Result> result = NextResult();
    if (!result.ok()) {
      return {result.status(), /*in_doubt=*/true};
    }
    if (result->kind() == Kind::kError) {
      // Without a SQLSTATE, the error is libpq's and not the server's.
      return result->sqlstate().empty()
                 ? TransactionResult{LostConnectionError(), /*in_doubt=*/true}
                 : TransactionResult{ServerError(*result), is_commit};
    }
    DQ_CHECK(result->kind() == (is_commit ? Kind::kSync : Kind::kDone),
             "a transaction counts as committed only after its sync's result");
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

absl::StatusOr<pq::Result> StoreSession::NextResult() {
  using Wait = pq::Session::Wait;
  Silence silence{id_};
  // One kEnd stands between two results. Two in a row mean that none will come.
  for (int ends = 0; ends < 2;) {
    const Wait wait = session_->AwaitResult(kMaxSilence);
    if (wait == Wait::kFailed) {
      break;
    }
    if (wait == Wait::kReady) {
      pq::Result result = session_->Receive();
      if (result.kind() != pq::Result::Kind::kEnd) {
        return result;
      }
      ++ends;
    } else if (!keep_waiting_ || !keep_waiting_(silence)) {
      return DatabaseError(Reason::kUnavailable, "the server does not answer");
    }
  }
  return LostConnectionError();
}

absl::Status StoreSession::LostConnectionError() const {
  return DatabaseError(Reason::kUnavailable,
                       std::string(session_->LastError().message()));
}

}  // namespace deltaq::storage::postgres
