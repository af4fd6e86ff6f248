#include "client/pipeline/postgres/prerequisites.h"

#include <array>

#include "base/try.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

// Each is SQL. `is_missing` is a condition, and the two others give text.
struct Prerequisite {
  std::string_view is_missing;
  std::string_view problem;
  std::string_view remedy;
};

constexpr std::array<Prerequisite, 2> kOfServer = {{
    {"CAST(current_setting('server_version_num') AS int) < 140000",
     R"('reading the log needs PostgreSQL 14 or later; set method = "poll" under [source]')",
     "''"},
    {"pg_is_in_recovery()",
     R"('the source is a standby; name the primary, or set method = "poll" under [source]')",
     "''"},
}};

// They may use the columns of kNeeds. A pipeline has one lasting slot, and a
// temporary one for a moment whenever it copies a table.
constexpr std::array<Prerequisite, 7> kOfDecoding = {{
    {"current_setting('wal_level') <> 'logical'",
     R"(format('wal_level is %s. Set it to logical and restart the source, or set method = "poll" under [source]', current_setting('wal_level')))",
     "'ALTER SYSTEM SET wal_level = logical;'"},
    {"slots > CAST(current_setting('max_replication_slots') AS int)",
     "'the source has too few free replication slots. Raise the setting, and "
     "restart it'",
     "format('ALTER SYSTEM SET max_replication_slots = %s;', slots + 8)"},
    {"senders > CAST(current_setting('max_wal_senders') AS int)",
     "'the source has too few free WAL senders. Raise the setting, and restart "
     "it'",
     "format('ALTER SYSTEM SET max_wal_senders = %s;', senders + 8)"},
    {"NOT (SELECT rolreplication OR rolsuper FROM pg_roles WHERE rolname = "
     "current_user) AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = "
     "'rds_replication' AND pg_has_role(oid, 'USAGE'))",
     "format('%I may not read the log', current_user)",
     "format('ALTER ROLE %I REPLICATION;', current_user)"},
    {"creates AND NOT has_database_privilege(current_database(), 'CREATE')",
     "format('%I may not create a publication', current_user)",
     "format('GRANT CREATE ON DATABASE %I TO %I;', current_database(), "
     "current_user)"},
    {"alters AND EXISTS (SELECT FROM pg_publication WHERE pubname = name AND "
     "NOT pg_has_role(pubowner, 'USAGE'))",
     "format('%I may not alter the publication %I', current_user, name)",
     "format('ALTER PUBLICATION %I OWNER TO %I;', name, current_user)"},
    {"EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = name AND "
     "(database, plugin) IS DISTINCT FROM (current_database(), 'pgoutput'))",
     "format('the replication slot %I serves another database or program; give "
     "the pipeline another name', name)",
     "''"},
}};

constexpr std::string_view kNeeds = R"(
SELECT name, CAST($2 AS int) = 1 AS creates, CAST($3 AS int) = 1 AS alters,
  2 + (SELECT count(*) FROM pg_replication_slots
       WHERE slot_name <> name AND slot_name NOT LIKE 'deltaq\_snapshot\_%')
    AS slots,
  1 + (SELECT count(*) FROM pg_stat_replication WHERE pid NOT IN (
       SELECT COALESCE(active_pid, 0) FROM pg_replication_slots
       WHERE slot_name = name)) AS senders
FROM (SELECT CAST($1 AS name)) wanted(name))";

absl::StatusOr<std::vector<Obstacle>> FindMissing(
    sql::Connection& database, std::span<const Prerequisite> prerequisites,
    std::string_view needs, const sql::Parameters& parameters) {
  std::vector<std::string> checks;
  for (const Prerequisite& each : prerequisites) {
    checks.push_back(fmt::format("SELECT {}, {} FROM needs WHERE {}",
                                 each.problem, each.remedy, each.is_missing));
  }
  DQ_ASSIGN(const auto rows,
            database.Fetch(fmt::format("WITH needs AS ({}) {}", needs,
                                       fmt::join(checks, " UNION ALL ")),
                           parameters));
  std::vector<Obstacle> missing;
  missing.reserve(rows.size());
  for (const sql::Connection::Row& row : rows) {
    missing.push_back({row[0].value_or(""), row[1].value_or("")});
  }
  return missing;
}

}  // namespace

absl::StatusOr<std::vector<Obstacle>> FindUnsuitableServer(
    sql::Connection& database) {
  return FindMissing(database, kOfServer, "SELECT 1", {});
}

absl::StatusOr<std::vector<Obstacle>> FindMissingPrerequisites(
    sql::Connection& database, const std::string& slot, const LogStatus& status,
    bool alters_publication) {
  return FindMissing(
      database, kOfDecoding, kNeeds,
      {std::string_view(slot), int64_t{status.has_usable_publication ? 0 : 1},
       int64_t{alters_publication ? 1 : 0}});
}

}  // namespace deltaq::pipeline
