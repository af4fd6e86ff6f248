#include "client/pipeline/postgres/replication.h"

#include "absl/time/clock.h"
#include "base/try.h"
#include "client/sdk/retry.h"
#include "client/sql/drivers.h"
#include "client/sql/postgres_session.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

using ResultKind = pq::Result::Kind;

// With this search path, the catalog names every other type and table with its
// schema. A policy that would hide rows fails the query instead. A long copy
// must not run into the role's timeouts. Our own commits have no need of a
// standby.
constexpr std::string_view kSourceSettings =
    "SELECT set_config('search_path', 'pg_catalog', false),"
    " set_config('row_security', 'off', false),"
    " set_config('statement_timeout', '0', false),"
    " set_config('idle_in_transaction_session_timeout', '0', false),"
    " set_config('synchronous_commit', 'local', false),"
    " set_config('jit', 'off', false)";

constexpr absl::Duration kWaitBeforeNotice = absl::Seconds(5);
constexpr absl::Duration kLongestWaitForSlot = absl::Seconds(10);

}  // namespace

absl::Status SetUpSourceSession(sql::Connection& database) {
  return database.Fetch(kSourceSettings).status();
}

absl::StatusOr<std::unique_ptr<sql::Connection>> OpenSourceSession(
    const std::string& url) {
  DQ_ASSIGN(std::unique_ptr<sql::Connection> database, sql::Open(url));
  DQ_TRY(SetUpSourceSession(*database));
  return database;
}

absl::StatusOr<ReplicationConnection> ReplicationConnection::Open(
    const std::string& url) {
  DQ_ASSIGN(std::unique_ptr<pq::Session> session,
            sql::ConnectToPostgres(url, {{"replication", "database"}}));
  for (const std::string_view settings :
       {sql::kPostgresSpellings, kSourceSettings}) {
    const pq::Result result = session->SendCommand(std::string(settings))
                                  ? session->Receive()
                                  : session->LastError();
    if (result.kind() != ResultKind::kDone) {
      return sql::PostgresError(*session, result);
    }
    session->DiscardResults();
  }
  return ReplicationConnection(std::move(session));
}

ReplicationConnection::ReplicationConnection(
    std::unique_ptr<pq::Session> session)
    : session_(std::move(session)) {}

absl::StatusOr<pq::Result> ReplicationConnection::Command(
    const std::string& command, Turn& turn, std::string_view waits_for) {
  if (!session_->SendCommand(command)) {
    return session_->LastError();
  }
  absl::Time notice_time = absl::Now() + kWaitBeforeNotice;
  while (session_->AwaitResult(std::chrono::milliseconds(100)) ==
         pq::Session::Wait::kSilent) {
    if (absl::Status stopped = turn.Check(); !stopped.ok()) {
      session_->Cancel();
      return stopped;
    }
    if (absl::Now() >= notice_time) {
      notice_time = absl::InfiniteFuture();
      turn.SetActivity(fmt::format("waiting for {}", waits_for));
      turn.context().on_notice(fmt::format("waiting for {}", waits_for));
    }
  }
  pq::Result result = session_->Receive();
  if (result.kind() == ResultKind::kEnd) {
    return session_->LastError();
  }
  session_->DiscardResults();
  return result;
}

absl::StatusOr<pq::Result> ReplicationConnection::CreateSlotWith(
    const std::string& slot, std::string_view options, Turn& turn) {
  DQ_ASSIGN(
      pq::Result created,
      Command(fmt::format("CREATE_REPLICATION_SLOT {} {}", slot, options), turn,
              "the source's open transactions to end; pg_stat_activity "
              "shows them with a backend_xid"));
  if (created.kind() != ResultKind::kDone || created.rows() != 1 ||
      !ParseLsn(created.Value(0, 1))) {
    return sql::PostgresError(*session_, created);
  }
  return created;
}

absl::StatusOr<Lsn> ReplicationConnection::CreateSlot(const std::string& slot,
                                                      Turn& turn) {
  DQ_ASSIGN(const pq::Result created,
            CreateSlotWith(slot, "LOGICAL pgoutput NOEXPORT_SNAPSHOT", turn));
  return *ParseLsn(created.Value(0, 1));
}

absl::StatusOr<ReplicationConnection::ExportedSnapshot>
ReplicationConnection::ExportSnapshot(Turn& turn) {
  DQ_ASSIGN(const pq::Result created,
            CreateSlotWith("deltaq_snapshot_" + RandomId(),
                           "TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT", turn));
  return ExportedSnapshot{std::string(created.Value(0, 2)),
                          *ParseLsn(created.Value(0, 1))};
}

absl::Status ReplicationConnection::DropSlot(const std::string& slot,
                                             Turn& turn) {
  DQ_ASSIGN(const pq::Result dropped,
            Command(fmt::format("DROP_REPLICATION_SLOT {} WAIT", slot), turn,
                    fmt::format("the process that uses slot {} to end", slot)));
  constexpr std::string_view kUndefinedObject = "42704";
  return dropped.kind() == ResultKind::kDone ||
                 dropped.sqlstate() == kUndefinedObject
             ? absl::OkStatus()
             : sql::PostgresError(*session_, dropped);
}

absl::Status ReplicationConnection::Start(const std::string& slot,
                                          const std::string& publication,
                                          Turn& turn) {
  constexpr std::string_view kObjectInUse = "55006";
  const absl::Time deadline = absl::Now() + kLongestWaitForSlot;
  while (true) {
    DQ_ASSIGN(const pq::Result started,
              Command(fmt::format("START_REPLICATION SLOT {} LOGICAL 0/0 "
                                  "(proto_version '1', publication_names '{}')",
                                  slot, publication),
                      turn, "the source to start its stream"));
    if (started.kind() == ResultKind::kCopy) {
      return absl::OkStatus();
    }
    if (started.sqlstate() != kObjectInUse) {
      return sql::PostgresError(*session_, started);
    }
    // The process that had the turn needs a moment to notice its loss.
    if (absl::Now() >= deadline) {
      return sql::DatabaseError(sql::Trouble::kBusy, started.message());
    }
    Pause(absl::Milliseconds(50), turn.stop());
    DQ_TRY(turn.Check());
  }
}

absl::StatusOr<std::optional<std::string_view>> ReplicationConnection::Receive(
    absl::Duration wait) {
  std::string_view message;
  switch (
      session_->ReceiveCopyData(absl::ToChronoMilliseconds(wait), message)) {
    case pq::Session::Wait::kReady:
      return message;
    case pq::Session::Wait::kSilent:
      return std::nullopt;
    case pq::Session::Wait::kFailed:
      break;
  }
  const pq::Result end = session_->Receive();
  // These are an invalid byte, and a character that UTF-8 lacks.
  if (end.sqlstate() == "22021" || end.sqlstate() == "22P05") {
    return Error(Reason::kInvalidRecord, end.message());
  }
  if (end.kind() == ResultKind::kError) {
    return sql::PostgresError(*session_, end);
  }
  return sql::DatabaseError(sql::Trouble::kLost,
                            "PostgreSQL: the source has ended its stream");
}

absl::Status ReplicationConnection::Send(std::string_view message) {
  return session_->SendCopyData(message) && session_->Flush()
             ? absl::OkStatus()
             : sql::DatabaseError(sql::Trouble::kLost,
                                  fmt::format("PostgreSQL: {}",
                                              session_->LastError().message()));
}

}  // namespace deltaq::pipeline
