#include <unistd.h>

#include <filesystem>

#include "base/try.h"
#include "client/extract/source_dialect.h"
#include "client/extract/triggers.h"
#include "client/pipeline/polled/catalog.h"
#include "client/sql/drivers.h"
#include "fmt/format.h"

namespace deltaq::pipeline::polled {
namespace {

// A shadow table holds the data of a virtual table.
constexpr std::string_view kSqliteTables =
    "WITH l AS MATERIALIZED (SELECT name, type FROM pragma_table_list WHERE "
    "schema = 'main') SELECT m.name, l.type, m.sql FROM sqlite_master m JOIN l "
    "ON l.name = m.name WHERE m.type = 'table' AND l.type <> 'shadow' AND "
    "m.name NOT GLOB 'sqlite_*' ORDER BY m.name";

class SqliteTables final : public Catalog {
 public:
  SqliteTables(sql::Connection& database, const Pipeline& pipeline)
      : database_(database), pipeline_(pipeline) {}

  absl::StatusOr<Listing> List(const Tables& known) override {
    DQ_ASSIGN(const std::optional<Obstacle> read_only, FindMissingRight());
    DQ_ASSIGN(const auto rows, database_.Fetch(kSqliteTables));
    Listing listing;
    for (const sql::Connection::Row& row : rows) {
      const TableName name{.table = *row[0]};
      if (!pipeline_.Includes(name)) {
        continue;
      }
      if (row[1] == "virtual") {
        listing.left_out[name] = {"it is a virtual table"};
        continue;
      }
      CatalogTable& table = listing.tables.emplace_back();
      table.source = {.name = name, .expression = database_.Quote(name.table)};
      table.trigger_target = table.source.expression;
      table.version = row[2].value_or("");
      DQ_TRY(AddColumns(table.source));
      DQ_TRY(DropUnusableKey(known, table.source));
      DQ_ASSIGN(table.without_triggers, WhyTriggersMissChanges(name.table));
      if (read_only) {
        table.without_triggers = read_only;
      }
    }
    return listing;
  }

  absl::StatusOr<Stamps> ReadStamps() override {
    DQ_ASSIGN(const auto data,
              extract::FetchColumn(database_, "PRAGMA data_version"));
    DQ_ASSIGN(const auto schema,
              extract::FetchColumn(database_, "PRAGMA schema_version"));
    return Stamps{data.at(0), schema.at(0)};
  }

  absl::StatusOr<bool> ReadBlocksWriters() override {
    DQ_ASSIGN(const auto mode,
              extract::FetchColumn(database_, "PRAGMA main.journal_mode"));
    return mode.at(0) != "wal";
  }

 private:
  absl::StatusOr<std::filesystem::path> File() {
    DQ_ASSIGN(const auto databases, database_.Fetch("PRAGMA database_list"));
    return std::filesystem::path(databases.at(0).at(2).value_or(""));
  }

  absl::StatusOr<std::optional<Obstacle>> FindMissingRight() {
    DQ_ASSIGN(const std::filesystem::path file, File());
    for (const std::filesystem::path& path : {file, file.parent_path()}) {
      if (access(path.c_str(), W_OK) != 0) {
        return Obstacle{
            fmt::format("this user may not write to {}", path.string()),
            "give the user that right, or run the pipeline as the file's "
            "owner"};
      }
    }
    return std::nullopt;
  }

  absl::Status AddColumns(SourceTable& table) {
    DQ_ASSIGN(const auto columns,
              database_.Fetch("SELECT name, type, pk, hidden = 2 FROM "
                              "pragma_table_xinfo(?) ORDER BY cid",
                              {std::string_view(table.name.table)}));
    for (const sql::Connection::Row& column : columns) {
      const std::string& name = *column[0];
      // A column that is computed on reading may call the application's own
      // functions.
      absl::Status readable =
          column[3] == "0" ? absl::OkStatus()
                           : database_.Run(fmt::format(
                                 "SELECT {} FROM {} WHERE 0",
                                 database_.Quote(name), table.expression));
      if (readable.ok()) {
        table.columns.push_back({.name = name,
                                 .type = column[1].value_or(""),
                                 .key = column[2] != "0"});
      } else if (sql::IsBusy(readable)) {
        return readable;
      } else {
        table.absent_columns.push_back(name);
        table.remarks.push_back(
            fmt::format("the generated column {} does not arrive ({})", name,
                        MessageOf(readable)));
      }
    }
    return absl::OkStatus();
  }

  // A key that the pipeline already uses is checked as its rows are read.
  absl::Status DropUnusableKey(const Tables& known, SourceTable& table) {
    const auto found = known.find(table.name);
    const std::vector<std::string> key = QuotedKey(database_, table);
    if (key.empty() || !pipeline_.SettingsOf(table.name).key.empty() ||
        (found != known.end() && found->second.schema &&
         found->second.has_key() && !found->second.memo.has_misfit())) {
      return absl::OkStatus();
    }
    // An INTEGER PRIMARY KEY has no index, and holds only integers.
    DQ_ASSIGN(const auto index,
              database_.Fetch(
                  "SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk'",
                  {std::string_view(table.name.table)}));
    if (index.empty()) {
      return absl::OkStatus();
    }
    std::vector<std::string> tests;
    tests.reserve(key.size());
    for (const std::string& column : key) {
      tests.push_back(
          fmt::format("{0} IS NULL OR {1} <> (SELECT {1} FROM {2} LIMIT 1)",
                      column, SqliteKindOf(column), table.expression));
    }
    DQ_ASSIGN(const auto odd, database_.Fetch(fmt::format(
                                  "SELECT 1 FROM {} WHERE {} LIMIT 1",
                                  table.expression, fmt::join(tests, " OR "))));
    if (!odd.empty()) {
      for (SourceColumn& column : table.columns) {
        column.key = false;
      }
      table.remarks.emplace_back(
          "its primary key holds NULL, or mixes numbers, text and blobs, so it "
          "is treated as a table without a key");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Obstacle>> WhyTriggersMissChanges(
      std::string_view table) {
    DQ_ASSIGN(const auto skipping,
              extract::FindSkippingTriggers(database_, table));
    if (!skipping.empty()) {
      return Obstacle{fmt::format("its trigger {} {}", skipping[0],
                                  extract::kSkipsOurTriggers)};
    }
    DQ_ASSIGN(const auto found,
              database_.Fetch(
                  "SELECT i.name, coalesce(t.hidden > 1, 1) AS is_computed "
                  "FROM pragma_index_list(?1) i, pragma_index_xinfo(i.name) c "
                  "LEFT JOIN pragma_table_xinfo(?1) t ON t.cid = c.cid WHERE "
                  "i.\"unique\" AND c.key AND (is_computed OR upper(c.coll) "
                  "NOT IN ('BINARY', 'NOCASE', 'RTRIM'))",
                  {table}));
    if (found.empty()) {
      return std::nullopt;
    }
    return Obstacle{fmt::format(
        "its unique index {} {}", *found[0][0],
        found[0][1] == "1" ? "is on an expression, so a trigger cannot see "
                             "which row INSERT OR REPLACE deletes"
                           : "uses a collation that only the application has")};
  }

  sql::Connection& database_;
  const Pipeline& pipeline_;
};

}  // namespace

std::unique_ptr<Catalog> SqliteCatalog(sql::Connection& database,
                                       const Pipeline& pipeline) {
  return std::make_unique<SqliteTables>(database, pipeline);
}

std::string SqliteKindOf(const std::string& cell) {
  return fmt::format(
      "iif(typeof({0}) IN ('integer', 'real'), 'number', typeof({0}))", cell);
}

}  // namespace deltaq::pipeline::polled
