#pragma once

// Keeps a pipeline's DataSources and its subscription in line with the source's
// catalog and the file.

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/source.h"

namespace deltaq::pipeline {

// Returns why the table must be read whole, or an empty string.
std::string WhyTableNeedsCopy(const Pipeline& pipeline, const Tables& known,
                              const SourceTable& source);

// Returns the DataSource of each table of `report`. A new table takes over one
// that an earlier pipeline of this name has left, or else gets a name that none
// of `on_server` has.
std::map<TableName, std::string> NameSources(
    const Pipeline& pipeline, const Tables& known, const SourceReport& report,
    const std::vector<v1::SourceStatus>& on_server);

// Whether DefineTables has anything to do.
bool NeedsDefining(const Pipeline& pipeline, const Tables& known,
                   const SourceReport& report);

// A table whose DataSource is ready for its copy.
struct DueCopy {
  // Its memo is already what it must be after the copy, except for the
  // copy_reason. Call MarkCopied, and store it in the copy's commit.
  Table* table;
  const SourceTable* source;
};

// Creates or alters the DataSource of each table that needs a copy, and notes
// the tables that are gone. No subscription of those DataSources opens a
// request until their copies are stored. `database` should show the moment of
// `report`, which must outlive the result. It is null as in Source::database.
absl::StatusOr<std::vector<DueCopy>> DefineTables(Turn& turn,
                                                  sql::Connection* database,
                                                  const SourceReport& report);

void MarkCopied(Table& table);

// Brings the subscription and the DataSources' retention in line with the
// tables that the pipeline knows, and deletes the DataSources of removed tables
// once nothing needs them.
absl::Status TidyDefinitions(Turn& turn);

// Warns, once each, of the tables that are left out or gone, and of what the
// source remarks. Returns their counts for `deltaq status`, such as "25 tables,
// 1 left out".
std::string ReportTables(Turn& turn, const SourceReport& report);

}  // namespace deltaq::pipeline
