#include "storage/postgres/schema.h"

#include <string>
#include <string_view>
#include <vector>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "storage/store.h"

namespace deltaq::storage::postgres {
namespace {

// Advisory locks have two numbers. Ours start with 7407, followed by the hash
// of a source system's name, or with 7408 for the schema as a whole.
constexpr const char* kLockCreation = "SELECT pg_advisory_xact_lock(7408, 1)";
constexpr const char* kLockCopying =
    "SELECT WHERE pg_try_advisory_lock(7408, 2)";

constexpr std::string_view kTables = R"sql(
  CREATE SCHEMA deltaq;
  CREATE TABLE deltaq.format (version bigint NOT NULL, copying boolean NOT NULL);

  CREATE TABLE deltaq.systems (
    name text PRIMARY KEY,
    id integer GENERATED ALWAYS AS IDENTITY,
    -- The present claim, and the run of PostgreSQL that granted it.
    token bigint,
    granted_by timestamptz);

  -- One table for each area. Free room lets a rewritten value stay on its page,
  -- and the log's values are compressed already.
  CREATE TABLE deltaq.catalog (
    system integer, key bytea, value bytea NOT NULL, PRIMARY KEY (system, key))
    WITH (fillfactor = 50);
  CREATE TABLE deltaq.rows (LIKE deltaq.catalog INCLUDING INDEXES)
    WITH (fillfactor = 85);
  CREATE TABLE deltaq.log (LIKE deltaq.catalog INCLUDING INDEXES);
  ALTER TABLE deltaq.log ALTER value SET STORAGE EXTERNAL;

  CREATE TABLE deltaq.servers (
    address text PRIMARY KEY,
    process bigint NOT NULL,
    lease_end timestamptz NOT NULL);
  CREATE TABLE deltaq.owners (system text PRIMARY KEY, address text NOT NULL);
)sql";

// Each source system has an advisory lock, which commits take shared and a
// claim takes exclusively. A commit keeps it until the standby has that commit.
// If the wait for the standby is cancelled, the claim's own commit lies later
// in the WAL and waits for both. Either way, whatever a new claim can read has
// reached the standby.
constexpr std::string_view kFunctions = R"sql(
  -- The system's id, if the claim holds.
  CREATE FUNCTION deltaq.claimed(text, bigint) RETURNS integer
  LANGUAGE plpgsql STABLE AS $$
  DECLARE
    system integer := (
      SELECT id FROM deltaq.systems
      WHERE name = $1 AND token = $2 AND granted_by = pg_postmaster_start_time());
  BEGIN
    IF system IS NULL THEN
      RAISE 'the claim is void' USING ERRCODE = 'DQ001', DETAIL = $1;
    END IF;
    RETURN system;
  END $$;

  -- Makes the claim hold until the transaction ends.
  CREATE FUNCTION deltaq.hold(text, bigint) RETURNS void LANGUAGE plpgsql AS $$
  BEGIN
    PERFORM pg_advisory_xact_lock_shared(7407, hashtext($1));
    PERFORM deltaq.claimed($1, $2);
  END $$;

  -- A loop, because no LIMIT counts bytes.
  CREATE FUNCTION deltaq.scan(
    area text, system integer, low bytea, high bytea, max_bytes bigint)
  RETURNS TABLE (key bytea, value bytea) LANGUAGE plpgsql STABLE AS $$
  BEGIN
    FOR key, value IN EXECUTE format(
      'SELECT key, value FROM deltaq.%I'
      ' WHERE system = $1 AND key >= $2 AND key < $3 ORDER BY key', area)
      USING system, low, high
    LOOP
      RETURN NEXT;
      max_bytes := max_bytes - length(key) - length(value);
      EXIT WHEN max_bytes <= 0;
    END LOOP;
  END $$;
)sql";

// What a cluster of several databases needs. A new store gets it in the same
// way as one that lacks it, which becomes the first database of its cluster.
constexpr std::string_view kDirectory = R"sql(
  -- One row. A cluster is known by the id of its first database.
  CREATE TABLE deltaq.identity (name text NOT NULL, id bigint NOT NULL, cluster bigint NOT NULL);
  INSERT INTO deltaq.identity
    SELECT 'main', id, id FROM (SELECT (1 + random() * 9e18)::bigint) AS drawn (id);
  CREATE TABLE deltaq.databases (name text PRIMARY KEY, id bigint NOT NULL, url text NOT NULL);

  -- Unless a system is here, it was in the database `other` after so many moves.
  ALTER TABLE deltaq.systems
    ADD state text NOT NULL DEFAULT 'here' CHECK (state IN ('here', 'arriving', 'away')),
    ADD moves bigint NOT NULL DEFAULT 0,
    ADD other text,
    ADD move_id bigint,
    ADD CHECK ((state = 'here') = (other IS NULL)),
    ADD CHECK (state <> 'away' OR token IS NULL);
  -- The ids of systems whose keys are yet to be deleted.
  CREATE TABLE deltaq.leftovers (id integer PRIMARY KEY);

  -- A slow server keeps its connection, and a killed one does not.
  ALTER TABLE deltaq.servers ADD backend integer, ADD lease_end_without_backend timestamptz;
  CREATE VIEW deltaq.live_servers AS
    SELECT address FROM deltaq.servers
    WHERE lease_end >= now() AND (lease_end_without_backend >= now()
      OR EXISTS (SELECT FROM pg_stat_get_activity(backend)));

  -- Waits for the commits under way, and keeps out others until the transaction ends.
  CREATE OR REPLACE FUNCTION deltaq.lock_system(text) RETURNS void
  LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
  BEGIN
    LOOP
      BEGIN
        PERFORM pg_advisory_xact_lock(7407, hashtext($1));
        RETURN;
      EXCEPTION WHEN lock_not_available THEN
        -- The last owner is stuck in the middle of a commit.
        PERFORM pg_stat_clear_snapshot();
        PERFORM pg_terminate_backend(pid)
        FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND granted AND datname = current_database()
          AND classid = 7407 AND objid = hashtext($1)::oid AND objsubid = 2
          AND wait_event IS DISTINCT FROM 'SyncRep';
      END;
    END LOOP;
  END $$;

  -- The token is random, because a counter could repeat after a restore.
  CREATE OR REPLACE FUNCTION deltaq.claim(text) RETURNS bigint
  LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
  DECLARE
    new_token bigint := random() * 9e18;
  BEGIN
    PERFORM deltaq.lock_system($1);
    INSERT INTO deltaq.systems (name)
      SELECT $1 WHERE NOT EXISTS (SELECT FROM deltaq.systems WHERE name = $1);
    UPDATE deltaq.systems
      SET token = new_token, granted_by = pg_postmaster_start_time(), move_id = NULL
      WHERE name = $1 AND state = 'here';
    IF NOT FOUND THEN
      RAISE 'the source system is in another database' USING ERRCODE = 'DQ001', DETAIL = $1;
    END IF;
    RETURN new_token;
  END $$;
)sql";

// A server reads deltaq.format only at its start. These triggers stop one that
// is already running when the store is upgraded, at its next claim or lease
// renewal. Each session names its server's format in the setting deltaq.format,
// except that a server of format 1 sets nothing.
constexpr std::string_view kFormatTriggers = R"sql(
  CREATE OR REPLACE FUNCTION deltaq.require_format() RETURNS trigger
  LANGUAGE plpgsql AS $$
  DECLARE
    stored text := (SELECT version FROM deltaq.format);
  BEGIN
    IF current_setting('deltaq.format', true) IS DISTINCT FROM stored THEN
      RAISE 'the store has format %, which this server does not write; upgrade this server', stored;
    END IF;
    RETURN NULL;
  END $$;

  CREATE TRIGGER require_format BEFORE UPDATE OF granted_by ON deltaq.systems
    EXECUTE FUNCTION deltaq.require_format();
  CREATE TRIGGER require_format BEFORE INSERT ON deltaq.servers
    EXECUTE FUNCTION deltaq.require_format();
)sql";

// Creating the triggers waits for the claims and renewals that are under way,
// so none of those outlives the statements after it. A commit that is under way
// may still end, but the next claim on its source system waits for it.
constexpr std::string_view kUpgrade = R"sql(
  DO $do$ BEGIN
    IF EXISTS (SELECT FROM deltaq.format WHERE version = 1 AND NOT copying) THEN
      -- Of two servers that come here together, the second updates no row.
      UPDATE deltaq.format SET version = 2 WHERE version = 1;
      IF FOUND THEN
        {0}
        UPDATE deltaq.systems SET token = NULL;
        DELETE FROM deltaq.servers;
      END IF;
    END IF;
    IF NOT {1} THEN
      PERFORM FROM deltaq.format FOR UPDATE;
      IF NOT {1} THEN {2} END IF;
    END IF;
  END $do$)sql";
static_assert(kFormatVersion == 2, "a new format needs its step in kUpgrade");

constexpr std::string_view kStoreExists =
    "EXISTS (SELECT FROM pg_tables"
    " WHERE schemaname = 'deltaq' AND tablename = 'format')";

constexpr std::string_view kDirectoryExists =
    "EXISTS (SELECT FROM pg_tables"
    " WHERE schemaname = 'deltaq' AND tablename = 'identity')";

std::string CreationSql(bool copying) {
  return fmt::format("{} {} {} {} INSERT INTO deltaq.format VALUES ({}, {});",
                     kTables, kFunctions, kDirectory, kFormatTriggers,
                     kFormatVersion, copying);
}

absl::StatusOr<bool> IsTrue(StoreSession& session, std::string_view condition) {
  DQ_ASSIGN(const pq::Result result,
            session.Query({fmt::format("SELECT WHERE {}", condition)}));
  return result.rows() != 0;
}

// The one row of deltaq.format.
struct Format {
  uint64_t version;
  bool copying;
};

// Runs the SQL `if_present` if the store exists, and then creates the store if
// it does not. A lock keeps other servers from doing either meanwhile.
absl::StatusOr<Format> EnsureSchema(StoreSession& session, bool copying,
                                    std::string_view if_present) {
  const std::vector<Statement> statements = {
      {kLockCreation},
      {fmt::format("DO $do$ BEGIN"
                   " IF {0} THEN {1} END IF;"
                   " IF NOT {0} THEN {2} END IF; "
                   "END $do$",
                   kStoreExists, if_present, CreationSql(copying))},
      {"SELECT version, copying::integer::bigint FROM deltaq.format"}};
  const TransactionResult transaction = session.Run(statements);
  DQ_TRY(transaction.status);
  const pq::Result& format = transaction.results.back();
  if (format.rows() != 1) {
    return Error(Reason::kDamaged,
                 "the table deltaq.format must have one row; restore the "
                 "database from a backup");
  }
  return Format{BigintAt(format, 0, 0), BigintAt(format, 0, 1) != 0};
}

}  // namespace

absl::Status OpenSchema(StoreSession& session) {
  DQ_ASSIGN(const Format format,
            EnsureSchema(session, /*copying=*/false, "NULL;"));
  if (format.version > kFormatVersion) {
    return Error(Reason::kUnsupported,
                 fmt::format("the store has format {}, and this release reads "
                             "up to format {}; run a later release",
                             format.version, kFormatVersion));
  }
  if (format.copying) {
    return Error(Reason::kDamaged,
                 "the database holds a copy that has not finished; wait for "
                 "deltaqd --move-up, or run it again");
  }
  return session.Query(UpgradeStatement()).status();
}

Statement UpgradeStatement() {
  return {fmt::format(kUpgrade, kFormatTriggers, kDirectoryExists, kDirectory)};
}

absl::StatusOr<bool> HoldsStore(StoreSession& session) {
  return IsTrue(session, kStoreExists);
}

absl::StatusOr<Identity> ReadIdentity(StoreSession& session) {
  DQ_ASSIGN(const bool exists, IsTrue(session, kDirectoryExists));
  if (!exists) {
    return Identity();
  }
  DQ_ASSIGN(const pq::Result row,
            session.Query({"SELECT name, id, cluster FROM deltaq.identity"}));
  if (row.rows() != 1) {
    return Error(Reason::kDamaged,
                 "the table deltaq.identity must have one row; restore the "
                 "database from a backup");
  }
  return Identity{std::string(row.Value(0, 0)), BigintAt(row, 0, 1),
                  BigintAt(row, 0, 2)};
}

absl::Status CheckIdentity(StoreSession& session, uint64_t id) {
  if (id == 0) {
    return session.Query(UpgradeStatement()).status();
  }
  DQ_ASSIGN(const Identity found, ReadIdentity(session));
  return found.id == id
             ? absl::OkStatus()
             : Error(Reason::kUnavailable,
                     "its URL leads to another database than the one that the "
                     "cluster knows; give the right URL with --store");
}

absl::Status CreateInCluster(StoreSession& session, const std::string& name,
                             uint64_t cluster) {
  // Unlike kLockCreation, this holds the lock until the session ends.
  DQ_TRY(session.Query({"SELECT pg_advisory_lock(7408, 1)"}).status());
  DQ_ASSIGN(const bool exists, HoldsStore(session));
  if (exists) {
    return absl::OkStatus();
  }
  const std::vector<Statement> statements = {
      {fmt::format("DO $do$ BEGIN {} END $do$", CreationSql(false))},
      {"UPDATE deltaq.identity SET name = $1::text, cluster = $2::bigint",
       {name, Bigint(cluster)}}};
  return session.Run(statements).status;
}

absl::Status BeginCopy(StoreSession& session) {
  DQ_ASSIGN(const pq::Result locked, session.Query({kLockCopying}));
  if (locked.rows() == 0) {
    return Error(Reason::kUnavailable,
                 "another copy into this database is running");
  }
  DQ_ASSIGN(const Format format,
            EnsureSchema(session, /*copying=*/true,
                         "IF (SELECT copying FROM deltaq.format) THEN"
                         " DROP SCHEMA deltaq CASCADE; END IF;"));
  if (!format.copying) {
    return Error(Reason::kInvalidArgument,
                 "the database already holds a store; name another database, "
                 "or drop the schema deltaq if nothing in it is needed");
  }
  return absl::OkStatus();
}

absl::Status FinishCopy(StoreSession& session) {
  return session.Query({"UPDATE deltaq.format SET copying = false"}).status();
}

absl::Status DiscardCopy(StoreSession& session) {
  return session
      .Query(
          {"TRUNCATE deltaq.systems, deltaq.catalog, deltaq.log, deltaq.rows"})
      .status();
}

}  // namespace deltaq::storage::postgres
