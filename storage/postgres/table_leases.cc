#include "storage/postgres/table_leases.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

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
  VALUES ($1::text, $2::bigint, now() + $3::bigint * interval '1 millisecond')
  ON CONFLICT (address) DO UPDATE
    SET process = excluded.process, lease_end = excluded.lease_end
    WHERE servers.process = excluded.process OR servers.lease_end < now()
  RETURNING true)sql";

// Returns (address, NULL) for each live server, and (owner, name) for each
// source system.
constexpr const char* kRoster = R"sql(
  WITH live AS (SELECT address FROM deltaq.servers WHERE lease_end >= now())
  SELECT address, NULL FROM live
  UNION ALL
  SELECT (SELECT address FROM deltaq.owners JOIN live USING (address)
          WHERE system = name), name
  FROM (SELECT name FROM deltaq.systems
        UNION SELECT system FROM deltaq.owners) AS known)sql";

constexpr const char* kAssign = R"sql(
  INSERT INTO deltaq.owners VALUES ($1::text, $2::text)
  ON CONFLICT (system) DO UPDATE SET address = excluded.address
    WHERE owners.address = $3::text OR NOT EXISTS (
      SELECT FROM deltaq.servers
      WHERE servers.address = owners.address AND lease_end >= now()))sql";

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

class TableLeases : public Leases {
 public:
  explicit TableLeases(std::shared_ptr<SessionPool> pool)
      : pool_(std::move(pool)) {}

  absl::Status Join(const std::string& address,
                    std::chrono::milliseconds term) override {
    address_ = address;
    term_ = term;
    DQ_TRY(Query({kDropStaleLeases, {address_}}).status());
    return Renew().status();
  }

  absl::StatusOr<Roster> Renew() override {
    DQ_ASSIGN(
        const pq::Result renewed,
        Query({kRenew, {address_, Bigint(process_), Bigint(term_.count())}}));
    if (renewed.rows() == 0) {
      return Error(Reason::kUnavailable,
                   fmt::format("another server has joined the cluster as {}; "
                               "give each its own address with --advertise",
                               address_));
    }
    DQ_ASSIGN(const pq::Result rows, Query({kRoster}));
    Roster roster;
    for (int row = 0; row < rows.rows(); ++row) {
      if (rows.IsNull(row, 1)) {
        roster.servers.emplace_back(rows.Value(row, 0));
      } else {
        roster.owners[std::string(rows.Value(row, 1))] = rows.Value(row, 0);
      }
    }
    std::ranges::sort(roster.servers);
    return roster;
  }

  absl::Status Assign(const std::string& system,
                      const std::string& server) override {
    return Query({kAssign, {system, server, address_}}).status();
  }

  absl::Status Leave() override {
    pool_->BeginShutdown();
    return Query({kLeave, {address_, Bigint(process_)}}).status();
  }

  absl::StatusOr<std::vector<std::string>> ListRisks() override {
    DQ_ASSIGN(const pq::Result risks, Query({kRisks}));
    return FirstColumn(risks);
  }

 private:
  absl::StatusOr<pq::Result> Query(const Statement& statement) {
    if (session_ == nullptr || !session_->usable()) {
      DQ_ASSIGN(session_, pool_->Connect());
      DQ_TRY(session_->Query({kLeaseSettings}).status());
    }
    return session_->Query(statement);
  }

  const std::shared_ptr<SessionPool> pool_;
  // Tells this process from others that have the same address.
  const uint64_t process_ = std::random_device()();
  std::string address_;
  std::chrono::milliseconds term_{};
  // Not from the pool, so that a renewal never waits behind commits.
  std::unique_ptr<StoreSession> session_;
};

}  // namespace

std::unique_ptr<Leases> NewTableLeases(std::shared_ptr<SessionPool> pool) {
  return std::make_unique<TableLeases>(std::move(pool));
}

}  // namespace deltaq::storage::postgres
