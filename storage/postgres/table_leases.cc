#include "storage/postgres/table_leases.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "storage/postgres/schema.h"

namespace deltaq::storage::postgres {
namespace {

// Losing a lease harms no data, so no renewal waits for a disk or a standby.
constexpr const char* kLeaseSettings =
    "SELECT set_config('synchronous_commit', 'off', false),"
    " set_config('lock_timeout', '2s', false)";

constexpr const char* kDropStaleLeases =
    "DELETE FROM deltaq.servers WHERE address = $1::text OR lease_end < now()";

constexpr const char* kRenew = R"sql(
  INSERT INTO deltaq.servers
  SELECT $1::text, $2::bigint, now() + term, pg_backend_pid(), now() + term / 2
  FROM (SELECT $3::bigint * interval '1 millisecond') AS lease (term)
  ON CONFLICT (address) DO UPDATE
    SET process = excluded.process, lease_end = excluded.lease_end,
      backend = excluded.backend, lease_end_without_backend = excluded.lease_end_without_backend
    WHERE servers.process = excluded.process OR servers.lease_end < now()
  RETURNING true)sql";

// A new source system has an owner before its first claim gives it a row.
constexpr const char* kSystems = R"sql(
  SELECT name, coalesce(state, 'here'),
    (SELECT address FROM deltaq.owners WHERE system = name),
    coalesce(other, (SELECT identity.name FROM deltaq.identity)), coalesce(moves, 0), move_id
  FROM (SELECT name FROM deltaq.systems UNION SELECT system FROM deltaq.owners) AS known
    LEFT JOIN deltaq.systems USING (name))sql";

constexpr const char* kAssign = R"sql(
  INSERT INTO deltaq.owners VALUES ($1::text, $2::text)
  ON CONFLICT (system) DO UPDATE SET address = excluded.address
    WHERE owners.address = $3::text OR NOT EXISTS (
      SELECT FROM deltaq.live_servers WHERE live_servers.address = owners.address))sql";

constexpr const char* kLeave =
    "DELETE FROM deltaq.servers"
    " WHERE address = $1::text AND process = $2::bigint";

constexpr const char* kRisks = R"sql(
  SELECT 'PostgreSQL has ' || risk FROM (VALUES
    ('fsync', 'off',
     'fsync off: a power cut can lose acknowledged commits'),
    ('full_page_writes', 'off',
     'full_page_writes off: a power cut can damage acknowledged commits'),
    ('synchronous_standby_names', '',
     'no synchronous standby: a failover can lose acknowledged commits'),
    ('data_checksums', 'off',
     'data_checksums off: damage on its disk can go unnoticed')
  ) AS risks (name, setting, risk)
  WHERE current_setting(name) = setting)sql";

// REQUIRES: `rows` are those of kSystems, and the roster has its servers.
void AddSystems(const pq::Result& rows, Roster& roster) {
  for (int row = 0; row < rows.rows(); ++row) {
    const std::string system(rows.Value(row, 0));
    const std::string_view state = rows.Value(row, 1);
    const std::string owner(rows.Value(row, 2));
    roster.places[system] = {std::string(rows.Value(row, 3)),
                             BigintAt(rows, row, 4)};
    if (state == "here") {
      roster.owners[system] =
          std::ranges::binary_search(roster.servers, owner) ? owner : "";
    }
    if (state != "away" && !rows.IsNull(row, 5)) {
      (state == "here" ? roster.departures : roster.arrivals)[system] =
          MoveId{BigintAt(rows, row, 5)};
    }
  }
}

class TableLeases : public Leases {
 public:
  TableLeases(std::shared_ptr<SessionPool> pool, uint64_t database_id)
      : pool_(std::move(pool)), database_id_(database_id) {}

  absl::Status Join(const std::string& address,
                    std::chrono::milliseconds term) override {
    address_ = address;
    term_ = term;
    DQ_TRY(Query({kDropStaleLeases, {address_}}).status());
    return Renew().status();
  }

  absl::StatusOr<Roster> Renew() override {
    DQ_TRY(Connect());
    const std::vector<Statement> statements = {
        {kRenew, {address_, Bigint(process_), Bigint(term_.count())}},
        {"SELECT address FROM deltaq.live_servers"},
        {kSystems},
        {"SELECT FROM deltaq.leftovers LIMIT 1"},
        {"SELECT name, id, url FROM deltaq.databases"}};
    const TransactionResult transaction = session_->Run(statements);
    DQ_TRY(transaction.status);
    const std::vector<pq::Result>& results = transaction.results;
    if (results[0].rows() == 0) {
      return Error(Reason::kUnavailable,
                   fmt::format("another server has joined the cluster as {}; "
                               "give each its own address with --advertise",
                               address_));
    }
    Roster roster{.servers = FirstColumn(results[1]),
                  .has_leftovers = results[3].rows() != 0};
    std::ranges::sort(roster.servers);
    AddSystems(results[2], roster);
    const pq::Result& databases = results[4];
    for (int row = 0; row < databases.rows(); ++row) {
      roster.databases.push_back({std::string(databases.Value(row, 0)),
                                  BigintAt(databases, row, 1),
                                  std::string(databases.Value(row, 2))});
    }
    return roster;
  }

  absl::Status Assign(const std::string& system,
                      const std::string& server) override {
    return Query({kAssign, {system, server, address_}}).status();
  }

  absl::Status Leave() override {
    return Query({kLeave, {address_, Bigint(process_)}}).status();
  }

  absl::StatusOr<std::vector<std::string>> ListRisks() override {
    DQ_ASSIGN(const pq::Result risks, Query({kRisks}));
    return FirstColumn(risks);
  }

 private:
  absl::Status Connect() {
    if (session_ != nullptr && session_->usable()) {
      return absl::OkStatus();
    }
    DQ_ASSIGN(auto session, pool_->Connect());
    DQ_TRY(session->Query({kLeaseSettings}).status());
    DQ_TRY(CheckIdentity(*session, database_id_));
    session_ = std::move(session);
    return absl::OkStatus();
  }

  absl::StatusOr<pq::Result> Query(const Statement& statement) {
    DQ_TRY(Connect());
    return session_->Query(statement);
  }

  const std::shared_ptr<SessionPool> pool_;
  const uint64_t database_id_;
  // Tells this process from others that have the same address.
  const uint64_t process_ = std::random_device()();
  std::string address_;
  std::chrono::milliseconds term_{};
  // Not from the pool, so that a renewal never waits behind commits.
  std::unique_ptr<StoreSession> session_;
};

}  // namespace

std::unique_ptr<Leases> NewTableLeases(std::shared_ptr<SessionPool> pool,
                                       uint64_t database_id) {
  return std::make_unique<TableLeases>(std::move(pool), database_id);
}

}  // namespace deltaq::storage::postgres
