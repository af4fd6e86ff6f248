#pragma once

// The two things that a pipeline creates in a PostgreSQL source: a publication
// of its tables, and a replication slot. Both have the same name.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/postgres/catalog.h"
#include "client/pipeline/postgres/log_position.h"

namespace deltaq::pipeline {

// Returns a name such as "deltaq_erp", which needs no quotes.
std::string SlotName(const Context& context);

struct SlotStatus {
  bool is_in_this_database = false;
  bool is_active = false;
  // PostgreSQL has removed log that the slot needs.
  bool is_invalidated = false;
  // Absent while the slot is being created.
  std::optional<Lsn> confirmed;
  uint64_t retained_bytes = 0;
};

struct LogStatus {
  LogHistory history;
  // Where the log ends on disk.
  Lsn end = 0;
  // It exists, and publishes every kind of change under each relation's own
  // name.
  bool has_usable_publication = false;
  std::optional<SlotStatus> slot;
};

// REQUIRES: the server is no standby.
absl::StatusOr<LogStatus> ReadLogStatus(sql::Connection& database,
                                        const std::string& name);

// Returns why the slot cannot deliver all that follows `position`, or an empty
// string if it can, as far as that shows before the stream is read.
std::string WhyStreamCannotResume(const LogStatus& status,
                                  const std::optional<LogPosition>& position,
                                  const Tables& tables);

// Returns the statements that give the publication exactly the relations of the
// report's tables. They create it unless `status` has a usable one.
std::vector<std::string> PublicationStatements(const std::string& name,
                                               const LogStatus& status,
                                               const Catalog& catalog,
                                               const SourceReport& report);

// Drops the slot and the publication. Returns a sentence for each that existed.
absl::StatusOr<std::vector<std::string>> DropSlotAndPublication(
    sql::Connection& database, const std::string& name);

}  // namespace deltaq::pipeline
