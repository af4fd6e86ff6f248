#include "client/pipeline/target_obstacles.h"

#include <unistd.h>

#include <algorithm>
#include <random>
#include <set>

#include "absl/strings/ascii.h"
#include "base/shell.h"
#include "base/try.h"
#include "client/load/tables/bookkeeping.h"
#include "client/pipeline/definitions.h"
#include "client/pipeline/names.h"
#include "client/pipeline/pipeline_file.h"
#include "client/sql/dialect.h"
#include "client/sql/url.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

std::vector<Obstacle> FindSqliteFileObstacles(
    const std::filesystem::path& file) {
  const std::filesystem::path folder = file.parent_path();
  if (access(folder.c_str(), F_OK) != 0) {
    return {
        {fmt::format("the target's folder {} does not exist", folder.string()),
         "mkdir -p " + ShellQuoted(folder)}};
  }
  // SQLite keeps its journal beside the file.
  for (const std::filesystem::path& path : {folder, file}) {
    if (access(path.c_str(), F_OK) == 0 && access(path.c_str(), W_OK) != 0) {
      return {{fmt::format("this user may not write to {}, as the target needs",
                           path.string())}};
    }
  }
  return {};
}

// Returns what a table's section needs to give the table another place.
std::string OtherPlace(const TableName& table, const std::string& taken) {
  return fmt::format("[tables.{}]\ntable = {}", TomlString(table.ToString()),
                     TomlString(taken + "_2"));
}

class TargetChecker {
 public:
  // `target` is null for a SQLite file that does not exist yet.
  TargetChecker(const Context& context, sql::Connection* target)
      : pipeline_(context.pipeline),
        subscriber_{context.system, context.pipeline.name},
        target_(target),
        is_postgres_(target != nullptr &&
                     target->dialect().product() == sql::Product::kPostgres) {}

  absl::StatusOr<std::vector<Obstacle>> Check(
      sql::Connection* source_database, const Tables& known,
      const SourceReport& report,
      const std::map<TableName, std::string>& sources) {
    DQ_TRY(EnterOwnSchema());
    CheckDistinctPlaces(known, report);
    if (target_ == nullptr) {
      return std::move(obstacles_);
    }
    if (source_database != nullptr) {
      DQ_ASSIGN(const bool is_source, IsSameDatabase(*source_database));
      if (is_source && WouldReadOwnTables(report)) {
        return std::move(obstacles_);
      }
    }
    DQ_TRY(CheckBookkeeping());
    for (const SourceTable& table : report.tables) {
      if (const auto source = sources.find(table.name);
          source != sources.end()) {
        DQ_TRY(CheckTable(table.name, source->second));
        DQ_TRY(CheckEnums(table.enums));
      }
    }
    if (is_postgres_) {
      DQ_TRY(CheckPostgresRights());
    }
    return std::move(obstacles_);
  }

 private:
  // Runs a PostgreSQL query of one row, in which {} stands for `parameter`.
  absl::StatusOr<sql::Connection::Row> Ask(std::string_view query,
                                           std::string_view parameter) {
    DQ_ASSIGN(auto rows,
              target_->Fetch(fmt::format(fmt::runtime(query),
                                         fmt::format("CAST({} AS text)",
                                                     target_->Placeholder(1))),
                             {parameter}));
    return rows.empty() ? sql::Connection::Row() : std::move(rows[0]);
  }

  absl::Status EnterOwnSchema() {
    own_schema_ = pipeline_.target_schema;
    if (target_ == nullptr) {
      return absl::OkStatus();
    }
    const sql::Dialect& dialect = target_->dialect();
    absl::Status entered = own_schema_.empty()
                               ? absl::OkStatus()
                               : dialect.UseSchema(*target_, own_schema_);
    if (!is_postgres_) {
      return entered;
    }
    // CheckPostgresRights says why a schema cannot be entered.
    DQ_ASSIGN(const std::string current, dialect.CurrentSchema(*target_));
    if (own_schema_.empty()) {
      own_schema_ = current.empty() ? "public" : current;
    }
    is_in_own_schema_ = current == own_schema_;
    DQ_ASSIGN(const auto user,
              target_->Fetch("SELECT CAST(current_user AS text)"));
    user_ = target_->Quote(user[0][0].value_or(""));
    return absl::OkStatus();
  }

  TableName PlaceOf(const load::Destination& destination) const {
    return {destination.schema.empty() ? own_schema_ : destination.schema,
            destination.table};
  }

  void CheckDistinctPlaces(const Tables& known, const SourceReport& report) {
    std::map<TableName, load::Destination> destinations;
    for (const auto& [name, table] : known) {
      destinations[name] = {.table = table.memo.target_table(),
                            .schema = table.memo.target_schema()};
    }
    for (const SourceTable& source : report.tables) {
      destinations[source.name] = DestinationFor(pipeline_, source.name);
    }
    std::map<TableName, TableName> table_by_place;
    for (const auto& [name, destination] : destinations) {
      TableName place = PlaceOf(destination);
      if (!is_postgres_) {
        absl::AsciiStrToLower(&place.table);
      }
      const auto [first, is_first] = table_by_place.emplace(place, name);
      if (!is_first) {
        const bool is_newer =
            !known.contains(name) || known.contains(first->second);
        obstacles_.push_back(
            {fmt::format("{} and {} would both be loaded into {}",
                         first->second.ToString(), name.ToString(),
                         PlaceOf(destination).ToString()),
             OtherPlace(is_newer ? name : first->second, destination.table)});
      }
    }
  }

  absl::StatusOr<bool> IsSameDatabase(sql::Connection& source) {
    const auto source_file = sql::SqlitePath(pipeline_.source_url);
    const auto target_file = sql::SqlitePath(pipeline_.target_url);
    if (source_file && target_file) {
      std::error_code ignored;
      return std::filesystem::equivalent(*source_file, *target_file, ignored);
    }
    if (!is_postgres_ ||
        source.dialect().product() != sql::Product::kPostgres) {
      return pipeline_.source_url == pipeline_.target_url;
    }
    // Two URLs may name one database, and a restored copy has the identifiers
    // of its original. But only one database shares its locks.
    const std::string lock =
        fmt::format("SELECT CAST(pg_try_advisory_xact_lock({}) AS integer)",
                    std::random_device()());
    DQ_ASSIGN(const auto holding,
              sql::Transaction::Begin(source, sql::Access::kConsistentRead));
    DQ_TRY(source.Fetch(lock).status());
    DQ_ASSIGN(const auto granted, target_->Fetch(lock));
    return granted[0][0] == "0";
  }

  // REQUIRES: the target is the source database.
  bool WouldReadOwnTables(const SourceReport& report) {
    for (const SourceTable& source : report.tables) {
      const TableName place = PlaceOf(DestinationFor(pipeline_, source.name));
      if (pipeline_.Includes(place)) {
        obstacles_.push_back({fmt::format(
            "the target is the source database, and {} would be loaded into "
            "{}, which the file selects as a source. Name another database, or "
            "give the tables a place that [source] does not select",
            source.name.ToString(), place.ToString())});
        return true;
      }
    }
    return false;
  }

  absl::Status CheckBookkeeping() {
    for (const char* table :
         {"deltaq_checkpoints", "deltaq_tables", "deltaq_columns"}) {
      std::vector<sql::ResultColumn> columns;
      if (is_in_own_schema_) {
        DQ_ASSIGN(columns, target_->dialect().ListColumns(*target_, {table}));
      }
      if (columns.empty()) {
        schemas_to_fill_.insert(own_schema_);
        continue;
      }
      DQ_ASSIGN(const bool may_change, CheckMayChange({table, own_schema_}));
      if (table == std::string_view("deltaq_tables")) {
        entries_ = may_change ? Entries::kReadable : Entries::kHidden;
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<bool> CheckMayChange(const sql::TableName& table) {
    if (!is_postgres_) {
      return true;
    }
    const std::string name = QuoteTable(*target_, table);
    DQ_ASSIGN(const auto missing,
              Ask("SELECT 1 FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', "
                  "'DELETE']) AS p WHERE NOT has_table_privilege({}, p)",
                  name));
    if (!missing.empty()) {
      obstacles_.push_back(
          {fmt::format("{} may not change the target's table {}", user_,
                       table.ToString()),
           fmt::format("GRANT SELECT, INSERT, UPDATE, DELETE ON {} TO {};",
                       name, user_)});
    }
    return missing.empty();
  }

  // Returns whether the schema exists, and this user may look into it.
  absl::StatusOr<bool> IsUsable(const std::string& schema) {
    if (!is_postgres_) {
      return true;
    }
    const auto [known, is_new] = usable_schemas_.emplace(schema, false);
    if (is_new) {
      DQ_ASSIGN(const auto found,
                Ask("SELECT 1 FROM pg_namespace WHERE nspname = {} AND "
                    "has_schema_privilege(oid, 'USAGE')",
                    schema));
      known->second = !found.empty();
    }
    return known->second;
  }

  absl::Status CheckTable(const TableName& table, const std::string& source) {
    const load::Destination destination = DestinationFor(pipeline_, table);
    const TableName place = PlaceOf(destination);
    sql::TableDef definition{.name = {place.table}};
    if (place.schema != own_schema_) {
      definition.name.schema = place.schema;
      definition.owner = subscriber_.ToString();
    }
    const sql::Dialect& dialect = target_->dialect();
    sql::TableInfo info;
    DQ_ASSIGN(const bool is_usable, IsUsable(place.schema));
    if (is_usable) {
      DQ_ASSIGN(info, dialect.Inspect(*target_, definition));
    }
    if (info.columns.empty()) {
      schemas_to_fill_.insert(place.schema);
      return absl::OkStatus();
    }
    if (entries_ == Entries::kHidden) {
      return absl::OkStatus();
    }
    std::optional<load::TableEntry> entry;
    if (entries_ == Entries::kReadable) {
      DQ_ASSIGN(entry, load::FindTableEntry(*target_, definition.name));
    }
    if (!entry || entry->owner != subscriber_ || !info.marked) {
      obstacles_.push_back(
          {fmt::format("the target has a table {} that this pipeline did not "
                       "create, so {} needs another name there",
                       place.ToString(), table.ToString()),
           OtherPlace(table, place.table)});
      return absl::OkStatus();
    }
    const sql::TableName qualified{place.table,
                                   is_postgres_ ? place.schema : ""};
    if (entry->source != source ||
        load::KindWithoutVariant(entry->kind) != KindName(destination.kind)) {
      obstacles_.push_back(
          {fmt::format("the target's table {} holds {} as {}, and cannot take "
                       "{} as {}. Drop it, or give {} another name there",
                       place.ToString(), entry->source,
                       load::KindWithoutVariant(entry->kind), source,
                       KindName(destination.kind), table.ToString()),
           fmt::format("DROP TABLE {};", QuoteTable(*target_, qualified))});
      return absl::OkStatus();
    }
    return CheckMayChange(qualified).status();
  }

  absl::Status CheckEnums(const std::vector<EnumMemo>& enums) {
    if (!IsPostgresUrl(pipeline_.target_url)) {
      return absl::OkStatus();
    }
    for (const EnumMemo& type : enums) {
      sql::Connection::Row found;
      DQ_ASSIGN(const bool is_usable, IsUsable(type.schema()));
      if (is_usable) {
        DQ_ASSIGN(found, Ask("SELECT 1 WHERE to_regtype({}) IS NOT NULL",
                             target_->Quote(type.schema()) + "." +
                                 target_->Quote(type.name())));
      }
      if (found.empty()) {
        schemas_to_fill_.insert(type.schema());
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckPostgresRights() {
    DQ_ASSIGN(
        const auto rows,
        target_->Fetch("SELECT CAST(d AS text), CAST(has_database_privilege(d, "
                       "'CREATE') AS integer), CAST(has_database_privilege(d, "
                       "'TEMPORARY') AS integer), "
                       "current_setting('transaction_read_only') FROM "
                       "current_database() AS d"));
    const sql::Connection::Row& rights = rows[0];
    const std::string database = target_->Quote(rights[0].value_or(""));
    if (rights[3] == "on") {
      obstacles_.push_back(
          {"the target is read-only. It is a standby, or has "
           "default_transaction_read_only set"});
    }
    if (rights[2] == "0" && target_->can_copy()) {
      obstacles_.push_back(
          {fmt::format("{} may not create temporary tables in the target",
                       user_),
           fmt::format("GRANT TEMPORARY ON DATABASE {} TO {};", database,
                       user_)});
    }
    std::vector<std::string> missing;
    for (const std::string& schema : schemas_to_fill_) {
      DQ_ASSIGN(const auto found,
                Ask("SELECT CAST(has_schema_privilege(oid, 'USAGE') AND "
                    "has_schema_privilege(oid, 'CREATE') AS integer) FROM "
                    "pg_namespace WHERE nspname = {}",
                    schema));
      if (found.empty()) {
        missing.push_back(schema);
      } else if (found[0] == "0") {
        obstacles_.push_back(
            {fmt::format("{} may not create tables in the target's schema {}",
                         user_, schema),
             fmt::format("GRANT USAGE, CREATE ON SCHEMA {} TO {};",
                         target_->Quote(schema), user_)});
      }
    }
    if (!missing.empty() && rights[1] == "0") {
      obstacles_.push_back(
          {fmt::format(
               "{} may not create schemas in the target, which lacks {}", user_,
               fmt::join(missing, ", ")),
           fmt::format("GRANT CREATE ON DATABASE {} TO {};", database, user_)});
    }
    return absl::OkStatus();
  }

  // Whether the rows of deltaq_tables can be read.
  enum class Entries : uint8_t { kMissing, kHidden, kReadable };

  const Pipeline& pipeline_;
  const load::Subscriber subscriber_;
  sql::Connection* const target_;
  const bool is_postgres_;
  // The quoted name of PostgreSQL's role.
  std::string user_;
  // The schema of the loader's own tables, if it has a name.
  std::string own_schema_;
  bool is_in_own_schema_ = true;
  Entries entries_ = Entries::kMissing;
  std::map<std::string, bool> usable_schemas_;
  // The schemas in which a table or a type must be created.
  std::set<std::string> schemas_to_fill_;
  std::vector<Obstacle> obstacles_;
};

}  // namespace

absl::StatusOr<std::vector<Obstacle>> FindTargetObstacles(
    const Context& context, sql::Connection* source_database,
    const Tables& known, const SourceReport& report,
    const std::map<TableName, std::string>& sources) {
  const std::string& url = context.pipeline.target_url;
  const auto file = sql::SqlitePath(url);
  std::vector<Obstacle> obstacles =
      file ? FindSqliteFileObstacles(*file) : std::vector<Obstacle>();
  std::unique_ptr<sql::Connection> target;
  if (!file || (obstacles.empty() && access(file->c_str(), F_OK) == 0)) {
    DQ_ASSIGN(target, sql::Open(url));
  }
  DQ_ASSIGN(const std::vector<Obstacle> further,
            TargetChecker(context, target.get())
                .Check(source_database, known, report, sources));
  obstacles.insert(obstacles.end(), further.begin(), further.end());
  return obstacles;
}

absl::StatusOr<std::vector<Obstacle>> FindObstaclesToCopies(
    const Context& context, sql::Connection* source_database,
    const Memory& memory, const SourceReport& report) {
  std::map<TableName, std::string> due =
      NameSources(context.pipeline, memory.tables, report, memory.sources);
  for (const SourceTable& table : report.tables) {
    if (WhyTableNeedsCopy(context.pipeline, memory.tables, table).empty()) {
      due.erase(table.name);
    }
  }
  if (due.empty()) {
    return std::vector<Obstacle>();
  }
  auto found =
      FindTargetObstacles(context, source_database, memory.tables, report, due);
  if (memory.exists && sql::IsTemporary(found.status())) {
    return std::vector<Obstacle>();
  }
  return found;
}

}  // namespace deltaq::pipeline
