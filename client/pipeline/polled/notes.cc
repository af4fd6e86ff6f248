#include "client/pipeline/polled/notes.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/try.h"
#include "client/extract/installation.h"
#include "client/extract/source_dialect.h"
#include "client/sql/dialect.h"
#include "fmt/format.h"

namespace deltaq::pipeline::polled {
namespace {

// The names need no quotes, and leave room for a suffix within PostgreSQL's
// limit of 63 bytes.
std::string PrefixStem(const Context& context) {
  const std::string& name = context.pipeline.name;
  std::string readable = absl::AsciiStrToLower(name.substr(0, 16));
  std::ranges::replace_if(
      readable, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return fmt::format(
      "deltaq_{}_{}_", readable,
      extract::ShortHash(context.system + " " + name).substr(0, 8));
}

std::string PrefixOf(const Context& context, const TableName& table) {
  return PrefixStem(context) +
         extract::ShortHash(table.schema + "\n" + table.table);
}

}  // namespace

absl::StatusOr<std::unique_ptr<TableNotes>> TableNotes::Find(
    sql::Connection& database, const Context& context,
    const CatalogTable& table) {
  extract::WatchedTable watch{.prefix = PrefixOf(context, table.source.name),
                              .table = {.name = table.source.name.ToString(),
                                        .expression = table.trigger_target},
                              .keys = QuotedKey(database, table.source),
                              .is_one_of_many = true};
  return database.dialect().product() == sql::Product::kSqlite
             ? FindSqliteNotes(database, std::move(watch), table.source)
             : FindPostgresNotes(database, std::move(watch));
}

absl::StatusOr<std::vector<std::string>> ListNotePrefixes(
    sql::Connection& database, const Context& context) {
  const auto* dialect = extract::SourceDialect::Of(database).triggers();
  if (dialect == nullptr) {
    return std::vector<std::string>();
  }
  return dialect->ListPrefixes(database, PrefixStem(context),
                               PrefixOf(context, {}).size());
}

absl::Status ChangeTriggers(sql::Connection& database, absl::Duration patience,
                            const std::function<absl::Status()>& change) {
  const absl::Time start = absl::Now();
  DQ_TRY(extract::RetryWhileLocked(
      database, *extract::SourceDialect::Of(database).triggers(), patience,
      change, [] {}));
  // SQLite has one lock for all tables, and its writers do not queue for it.
  // They would never get it between the changes to many tables.
  if (database.dialect().product() == sql::Product::kSqlite) {
    absl::SleepFor(std::min(absl::Now() - start, extract::kLockWait));
  }
  return absl::OkStatus();
}

absl::Status DropNotes(sql::Connection& database, const std::string& prefix,
                       absl::Duration patience) {
  return ChangeTriggers(database, patience, [&] {
    return extract::DropObjects(
               database, *extract::SourceDialect::Of(database).triggers(),
               prefix)
        .status();
  });
}

}  // namespace deltaq::pipeline::polled
