#include "client/pipeline/postgres/slot.h"

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/extract/triggers.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::pipeline {
namespace {

constexpr std::string_view kNoPublication = "none";

// Each relation of a statement takes a lock, and a server has only so many.
constexpr size_t kRelationsInOneStatement = 200;

constexpr std::string_view kLogStatusQuery = R"(
SELECT (SELECT system_identifier FROM pg_control_system()) || '.' ||
    (SELECT oid FROM pg_database WHERE datname = current_database()),
  ltrim(left(pg_walfile_name(pg_current_wal_lsn()), 8), '0'),
  p.oid || '.' || CAST(p.xmin AS text), pg_current_wal_flush_lsn(),
  p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate
    AND NOT p.pubviaroot AND NOT p.puballtables,
  s.slot_name, s.database = current_database() AND s.plugin = 'pgoutput',
  s.active, s.wal_status = 'lost', s.confirmed_flush_lsn,
  pg_current_wal_lsn() - s.restart_lsn
FROM (SELECT CAST($1 AS name)) wanted(name)
  LEFT JOIN pg_publication p ON p.pubname = wanted.name
  LEFT JOIN pg_replication_slots s ON s.slot_name = wanted.name)";

void AddAlterations(std::string_view publication, std::string_view action,
                    std::span<const std::string> relations,
                    std::vector<std::string>& statements) {
  while (!relations.empty()) {
    const size_t count = std::min(relations.size(), kRelationsInOneStatement);
    statements.push_back(
        fmt::format("ALTER PUBLICATION {} {} TABLE ONLY {}", publication,
                    action, fmt::join(relations.first(count), ", ONLY ")));
    relations = relations.subspan(count);
  }
}

}  // namespace

std::string SlotName(const Context& context) {
  const std::string& name = context.pipeline.name;
  std::string plain = absl::AsciiStrToLower(name);
  std::ranges::replace(plain, '-', '_');
  return plain == name && context.system == "default"
             ? "deltaq_" + name
             : fmt::format("deltaq_{}_{}", plain,
                           extract::ShortHash(context.system + " " + name));
}

absl::StatusOr<LogStatus> ReadLogStatus(sql::Connection& database,
                                        const std::string& name) {
  DQ_ASSIGN(const auto rows,
            database.Fetch(kLogStatusQuery, {std::string_view(name)}));
  const sql::Connection::Row& row = rows.at(0);
  LogStatus status{.history = {row[0].value_or(""), row[1].value_or(""),
                               row[2].value_or(std::string(kNoPublication))},
                   .end = ParseLsn(row[3].value_or("")).value_or(0),
                   .has_usable_publication = row[4] == "true"};
  if (row[5]) {
    status.slot = {
        .is_in_this_database = row[6] == "true",
        .is_active = row[7] == "true",
        .is_invalidated = row[8] == "true",
        .confirmed = ParseLsn(row[9].value_or("")),
        .retained_bytes =
            text::ToInteger<uint64_t>(row[10].value_or("")).value_or(0)};
  }
  return status;
}

std::string WhyStreamCannotResume(const LogStatus& status,
                                  const std::optional<LogPosition>& position,
                                  const Tables& tables) {
  if (!position) {
    return "the pipeline has no position in the log";
  }
  if (status.history.database != position->history.database) {
    return "the source is another database than before";
  }
  if (status.history.timeline != position->history.timeline) {
    return "the source is on another timeline, as after a failover";
  }
  const bool has_read_beyond_end =
      position->lsn > status.end ||
      std::ranges::any_of(tables, [&](const auto& entry) {
        return entry.second.is_followed() &&
               entry.second.memo.copied_at() > status.end;
      });
  if (has_read_beyond_end) {
    return "the source was restored to an earlier state";
  }
  if (!status.slot || !status.slot->confirmed) {
    return "the replication slot was lost";
  }
  if (status.slot->is_invalidated) {
    return "the replication slot was invalidated";
  }
  if (*status.slot->confirmed > position->lsn) {
    return "the replication slot has passed changes that the queue lacks";
  }
  if (status.history.publication != position->history.publication) {
    return "the publication was dropped or altered";
  }
  return "";
}

std::vector<std::string> PublicationStatements(const std::string& name,
                                               const LogStatus& status,
                                               const Catalog& catalog,
                                               const SourceReport& report) {
  std::vector<std::string> statements;
  std::map<uint32_t, std::string> unwanted;
  if (status.has_usable_publication) {
    unwanted = catalog.published;
  } else {
    if (status.history.publication != kNoPublication) {
      statements.push_back("DROP PUBLICATION " + name);
    }
    statements.push_back("CREATE PUBLICATION " + name);
  }
  // Partitions are published one by one. Their parent would also publish a new
  // partition, which may have no replica identity.
  std::vector<std::string> added;
  for (const SourceTable& source : report.tables) {
    for (const StoredRelation& relation :
         catalog.tables.at(source.name).relations) {
      if (relation.is_published && status.has_usable_publication) {
        unwanted.erase(relation.oid);
      } else {
        added.push_back(relation.name);
      }
    }
  }
  std::vector<std::string> dropped;
  dropped.reserve(unwanted.size());
  for (const auto& [oid, relation] : unwanted) {
    dropped.push_back(relation);
  }
  AddAlterations(name, "DROP", dropped, statements);
  AddAlterations(name, "ADD", added, statements);
  return statements;
}

absl::StatusOr<std::vector<std::string>> DropSlotAndPublication(
    sql::Connection& database, const std::string& name) {
  std::vector<std::string> removed;
  DQ_ASSIGN(const LogStatus status, ReadLogStatus(database, name));
  if (status.slot && status.slot->is_in_this_database) {
    DQ_TRY(database
               .Fetch("SELECT pg_drop_replication_slot($1)",
                      {std::string_view(name)})
               .status());
    removed.push_back("dropped the replication slot " + name);
  }
  if (status.history.publication != kNoPublication) {
    DQ_TRY(database.Run("DROP PUBLICATION " + name));
    removed.push_back("dropped the publication " + name);
  }
  return removed;
}

}  // namespace deltaq::pipeline
