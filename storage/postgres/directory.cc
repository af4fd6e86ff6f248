#include "storage/postgres/directory.h"

#include <string_view>
#include <utility>
#include <vector>

#include "base/try.h"
#include "fmt/format.h"
#include "storage/postgres/session_pool.h"

namespace deltaq::storage::postgres {
namespace {

constexpr const char* kAddDatabase = R"sql(
  INSERT INTO deltaq.databases VALUES ($1::text, $2::bigint, $3::text)
  ON CONFLICT DO NOTHING)sql";

constexpr const char* kLockSystem = "SELECT deltaq.lock_system($1::text)";

constexpr const char* kBeginDeparture = R"sql(
  UPDATE deltaq.systems SET move_id = $2::bigint
  WHERE name = $1::text AND state = 'here' RETURNING moves)sql";

constexpr const char* kHandOver = R"sql(
  WITH gone AS (
    UPDATE deltaq.systems
    SET state = 'away', moves = moves + 1, other = $3::text, token = NULL
    WHERE name = $1::text AND move_id = $2::bigint AND state = 'here'
    RETURNING id)
  INSERT INTO deltaq.leftovers SELECT id FROM gone RETURNING true)sql";

constexpr const char* kAbandonDeparture = R"sql(
  UPDATE deltaq.systems SET move_id = NULL
  WHERE name = $1::text AND move_id = $2::bigint AND state = 'here')sql";

// It writes, so that it returns only once the standby has all that it has read.
constexpr const char* kOutcome = R"sql(
  UPDATE deltaq.systems SET moves = moves WHERE name = $1::text
  RETURNING CASE WHEN move_id = $2::bigint THEN state END)sql";

// The new id keeps the copy apart from the leftovers of an earlier stay.
constexpr const char* kBeginArrival = R"sql(
  WITH begun AS (
    INSERT INTO deltaq.systems (name, state, move_id, token, granted_by, other, moves)
    VALUES ($1::text, 'arriving', $2::bigint, $2::bigint, pg_postmaster_start_time(),
      $3::text, $4::bigint)
    ON CONFLICT (name) DO UPDATE
      SET id = DEFAULT, state = excluded.state, move_id = excluded.move_id,
        token = excluded.token, granted_by = excluded.granted_by,
        other = excluded.other, moves = excluded.moves
      WHERE systems.state = 'away' AND systems.moves <= excluded.moves
    RETURNING name)
  INSERT INTO deltaq.owners SELECT name, $5::text FROM begun
  ON CONFLICT (system) DO UPDATE SET address = excluded.address
  RETURNING true)sql";

// Whoever comes late must not hold up the commits of a system that is served.
constexpr const char* kLockArrival = R"sql(
  SELECT deltaq.lock_system(name) FROM deltaq.systems
  WHERE name = $1::text AND move_id = $2::bigint AND state = 'arriving')sql";

constexpr const char* kAdmit = R"sql(
  UPDATE deltaq.systems
  SET state = 'here', moves = moves + 1, other = NULL, move_id = NULL, token = NULL
  WHERE name = $1::text AND move_id = $2::bigint AND state = 'arriving')sql";

constexpr const char* kDiscardArrival = R"sql(
  WITH gone AS (
    UPDATE deltaq.systems SET state = 'away', move_id = NULL, token = NULL
    WHERE name = $1::text AND move_id = $2::bigint AND state = 'arriving'
    RETURNING id)
  INSERT INTO deltaq.leftovers SELECT id FROM gone)sql";

// A format string, which takes a table and a number of rows. It returns the
// last key that it has deleted.
constexpr std::string_view kDeleteSomeLeftovers = R"sql(
  WITH gone AS (
    DELETE FROM deltaq.{0} WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM deltaq.{0}
      WHERE system = $1::bigint::integer AND key >= $2::bytea ORDER BY key LIMIT {1}))
    RETURNING key)
  SELECT key FROM gone ORDER BY key DESC LIMIT 1)sql";

constexpr const char* kForgetLeftovers = R"sql(
  DELETE FROM deltaq.leftovers WHERE id = $1::bigint::integer
    AND NOT EXISTS (SELECT FROM deltaq.catalog WHERE system = id)
    AND NOT EXISTS (SELECT FROM deltaq.log WHERE system = id)
    AND NOT EXISTS (SELECT FROM deltaq.rows WHERE system = id))sql";

std::string Parameter(MoveId move) {
  return Bigint(static_cast<uint64_t>(move));
}

// Runs the statements as one transaction. Returns the result of the last.
absl::StatusOr<pq::Result> LastResultOf(
    SessionPool& pool, const std::vector<Statement>& statements) {
  TransactionResult transaction = pool.Run(statements);
  DQ_TRY(transaction.status);
  return std::move(transaction.results.back());
}

absl::Status MoveOvertaken(const std::string& system) {
  return Error(Reason::kUnavailable,
               fmt::format("another move of source system {} has come between; "
                           "try again",
                           system));
}

}  // namespace

absl::Status Directory::AddDatabases(std::span<const DatabaseEntry> databases) {
  // Servers that add the same rows in different orders would deadlock.
  std::vector<Statement> statements = {
      {"SELECT FROM deltaq.identity FOR UPDATE"}};
  for (const DatabaseEntry& entry : databases) {
    statements.push_back(
        {kAddDatabase, {entry.name, Bigint(entry.id), entry.url}});
  }
  return pool_->Run(statements).status;
}

absl::StatusOr<uint64_t> Directory::BeginDeparture(const Claim& claim,
                                                   MoveId move) {
  DQ_ASSIGN(const pq::Result moves,
            LastResultOf(*pool_,
                         {{"SELECT deltaq.hold($1::text, $2::bigint)",
                           {claim.system, Bigint(claim.token)}},
                          {kBeginDeparture, {claim.system, Parameter(move)}}}));
  if (moves.rows() == 0) {
    return MoveOvertaken(claim.system);
  }
  return BigintAt(moves, 0, 0);
}

absl::Status Directory::HandOver(const Claim& claim, MoveId move,
                                 const std::string& target) {
  DQ_ASSIGN(
      const pq::Result handed_over,
      LastResultOf(*pool_,
                   {{kLockSystem, {claim.system}},
                    {"SELECT deltaq.claimed($1::text, $2::bigint)",
                     {claim.system, Bigint(claim.token)}},
                    {kHandOver, {claim.system, Parameter(move), target}}}));
  return handed_over.rows() == 0 ? MoveOvertaken(claim.system)
                                 : absl::OkStatus();
}

absl::Status Directory::AbandonDeparture(const std::string& system,
                                         MoveId move) {
  return pool_->Query({kAbandonDeparture, {system, Parameter(move)}}).status();
}

absl::StatusOr<Directory::Outcome> Directory::OutcomeOf(
    const std::string& system, MoveId move) {
  DQ_ASSIGN(const pq::Result state,
            pool_->Query({kOutcome, {system, Parameter(move)}}));
  if (state.rows() == 0) {
    return Error(Reason::kDamaged,
                 fmt::format("source system {} is unknown to the database that "
                             "it was leaving",
                             system));
  }
  if (state.IsNull(0, 0)) {
    return Outcome::kAbandoned;
  }
  return state.Value(0, 0) == "away" ? Outcome::kHandedOver
                                     : Outcome::kUndecided;
}

absl::StatusOr<Claim> Directory::BeginArrival(const std::string& system,
                                              MoveId move, const Place& origin,
                                              const std::string& owner) {
  DQ_ASSIGN(const pq::Result begun,
            pool_->Query({kBeginArrival,
                          {system, Parameter(move), origin.database,
                           Bigint(origin.moves), owner}}));
  if (begun.rows() == 0) {
    return MoveOvertaken(system);
  }
  return Claim{system, static_cast<uint64_t>(move)};
}

absl::Status Directory::Admit(const std::string& system, MoveId move) {
  return pool_->Query({kAdmit, {system, Parameter(move)}}).status();
}

absl::Status Directory::DiscardArrival(const std::string& system, MoveId move) {
  return LastResultOf(*pool_, {{kLockArrival, {system, Parameter(move)}},
                               {kDiscardArrival, {system, Parameter(move)}}})
      .status();
}

absl::Status Directory::DeleteLeftovers(const std::function<bool()>& go_on) {
  DQ_ASSIGN(const pq::Result ids,
            pool_->Query({"SELECT id::bigint FROM deltaq.leftovers"}));
  for (int row = 0; row < ids.rows(); ++row) {
    const std::string id = Bigint(BigintAt(ids, row, 0));
    // A value of the log may have a megabyte or more.
    for (const auto& [table, rows] :
         {std::pair("log", 100), {"rows", 5000}, {"catalog", 5000}}) {
      Statement step = {fmt::format(kDeleteSomeLeftovers, table, rows),
                        {id, ""}};
      while (true) {
        if (!go_on()) {
          return absl::OkStatus();
        }
        DQ_ASSIGN(const pq::Result last, pool_->Query(step));
        if (last.rows() == 0) {
          break;
        }
        step.parameters.back() = last.Value(0, 0);
      }
    }
    DQ_TRY(pool_->Query({kForgetLeftovers, {id}}).status());
  }
  return absl::OkStatus();
}

void Directory::BeginShutdown() { pool_->BeginShutdown(); }

}  // namespace deltaq::storage::postgres
