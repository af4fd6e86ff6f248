#include "client/load/tables/bookkeeping.h"

#include <charconv>

#include "absl/time/clock.h"
#include "base/try.h"
#include "client/load/tables/probe.h"
#include "client/load/tables/statements.h"
#include "client/sdk/retry.h"
#include "client/sql/dialect.h"
#include "client/sql/drivers.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

constexpr FieldType kNameType{FieldType::Kind::kText, 63};
constexpr FieldType kNumberType{FieldType::Kind::kInt};

// A row without a checkpoint has 0 for its numbers. It is there to be locked.
sql::TableDef CheckpointsLayout() {
  return {.name = {"deltaq_checkpoints"},
          .columns = {{.name = "source_system", .type = kNameType, .key = true},
                      {.name = "subscription", .type = kNameType, .key = true},
                      {"init", kNumberType},
                      {"epoch", kNumberType},
                      {"position", kNumberType},
                      {"request", kNumberType},
                      {"loaded_at", {FieldType::Kind::kText, 20}}}};
}

sql::TableDef TablesLayout() {
  return {.name = {"deltaq_tables"},
          .columns = {{.name = "table_name", .type = kNameType, .key = true},
                      {"source_system", kNameType},
                      {"subscription", kNameType},
                      {"source", kNameType},
                      {"kind", kNameType},
                      {"key_columns", {FieldType::Kind::kText}},
                      {"init", kNumberType}}};
}

sql::TableDef ColumnsLayout() {
  constexpr FieldType kText{FieldType::Kind::kText};
  return {
      .name = {"deltaq_columns"},
      .columns = {{.name = "table_name", .type = kNameType, .key = true},
                  {.name = "column_number", .type = kNumberType, .key = true},
                  {"column_name", kText},
                  {"loaded_as", kText},
                  {"field_id", kNumberType},
                  {"seventh_digit", kNumberType},
                  {"field_type", kText},
                  {"native_type", kText},
                  {"removed", kNumberType},
                  {"init", kNumberType}}};
}

absl::StatusOr<bool> HasColumnsTable(sql::Connection& db) {
  DQ_ASSIGN(const auto columns,
            db.dialect().ListColumns(db, {"deltaq_columns"}));
  return !columns.empty();
}

sql::TableDef ProbesLayout() {
  return {.name = {"deltaq_probes"},
          .columns = {{.name = "table_name", .type = kNameType, .key = true},
                      {"column_types", {FieldType::Kind::kText}}}};
}

// Converts a statement that quotes its names with backticks, and that holds no
// text from a user, to the connection's quotes and placeholders.
std::string InDialect(const sql::Connection& db, std::string_view statement) {
  std::string text = WithPlaceholders(db, statement);
  std::ranges::replace(text, '`', db.Quote("").front());
  return text;
}

constexpr const char* kOfSubscriber =
    " WHERE `source_system` = ? AND `subscription` = ?";

absl::StatusOr<std::vector<sql::Connection::Row>> FetchCheckpoint(
    sql::Connection& db, const Subscriber& subscriber) {
  return db.Fetch(InDialect(db, std::string("SELECT `init`, `epoch`, `position`"
                                            " FROM `deltaq_checkpoints`") +
                                    kOfSubscriber),
                  {subscriber.system, subscriber.subscription});
}

absl::Status InsertCheckpointRow(sql::Connection& db,
                                 const Subscriber& subscriber) {
  return db.Run(InDialect(db,
                          "INSERT INTO `deltaq_checkpoints` (`source_system`, "
                          "`subscription`, `init`, `epoch`, `position`, "
                          "`request`) VALUES (?, ?, 0, 0, 0, 0)"),
                {subscriber.system, subscriber.subscription});
}

absl::Status CheckOwnTable(sql::Connection& db, const sql::TableDef& table) {
  DQ_ASSIGN(const sql::TableInfo info, db.dialect().Inspect(db, table));
  return CheckNoDefect(table.name, info);
}

// Returns what table_name holds for a table. A name with a dot is one table's,
// so the quotes tell a schema apart.
std::string EntryName(const sql::TableName& table) {
  return table.schema.empty() ? table.table
                              : sql::Enclose(table.schema, '"') + "." +
                                    sql::Enclose(table.table, '"');
}

// Columns are signed, so an epoch's high bit is stored as its sign.
int64_t Signed(uint64_t number) { return static_cast<int64_t>(number); }

uint64_t Unsigned(const std::optional<std::string>& cell) {
  int64_t number = 0;
  if (cell) {
    std::from_chars(cell->data(), cell->data() + cell->size(), number);
  }
  return static_cast<uint64_t>(number);
}

std::optional<v1::Checkpoint> CheckpointIn(const sql::Connection::Row& row,
                                           const Subscriber& subscriber) {
  v1::Checkpoint checkpoint;
  checkpoint.set_subscription(subscriber.subscription);
  checkpoint.set_init(Unsigned(row[0]));
  checkpoint.set_epoch(Unsigned(row[1]));
  checkpoint.set_position(Unsigned(row[2]));
  return checkpoint.init() == 0 ? std::nullopt : std::optional(checkpoint);
}

}  // namespace

absl::Status StoreAtomically(sql::Connection& db,
                             const std::function<absl::Status()>& store) {
  if (db.dialect().traits().transactional_ddl) {
    return store();
  }
  DQ_ASSIGN(auto transaction, sql::Transaction::Begin(db, sql::Access::kWrite));
  DQ_TRY(store());
  return transaction.Commit();
}

absl::Status CreateBookkeeping(sql::Connection& db,
                               const Subscriber& subscriber) {
  std::vector<sql::TableDef> layouts = {CheckpointsLayout(), TablesLayout()};
  if (db.dialect().traits().needs_probe) {
    layouts.push_back(ProbesLayout());
  }
  for (const sql::TableDef& layout : layouts) {
    DQ_ASSIGN(const auto columns, db.dialect().ListColumns(db, layout.name));
    if (columns.empty()) {
      DQ_TRY(db.dialect().CreateTable(db, layout));
    }
  }
  DQ_ASSIGN(const auto rows, FetchCheckpoint(db, subscriber));
  return rows.empty() ? InsertCheckpointRow(db, subscriber) : absl::OkStatus();
}

absl::Status MakeRoomForEntry(sql::Connection& db,
                              const sql::TableName& table) {
  if (EntryName(table).size() <= kNameType.length) {
    return absl::OkStatus();
  }
  DQ_TRY(CreateColumnEntries(db));
  for (sql::TableDef layout : {TablesLayout(), ColumnsLayout()}) {
    sql::ColumnDef& name = layout.columns.front();
    name.type.length = 0;
    DQ_ASSIGN(const auto columns, db.dialect().ListColumns(db, layout.name));
    if (const auto* actual = FindColumn(db.dialect(), columns, name.name)) {
      DQ_TRY(db.dialect().FitColumn(db, layout.name, *actual, name).status());
    }
  }
  return absl::OkStatus();
}

absl::Status ProbeRollback(sql::Connection& db) {
  const Subscriber nobody{"deltaq probe", RandomId()};
  {
    DQ_ASSIGN(const auto rolled_back,
              sql::Transaction::Begin(db, sql::Access::kWrite));
    DQ_TRY(InsertCheckpointRow(db, nobody));
  }
  DQ_ASSIGN(const auto rows, FetchCheckpoint(db, nobody));
  if (rows.empty()) {
    return absl::OkStatus();
  }
  DQ_TRY(db.Run(InDialect(db, std::string("DELETE FROM `deltaq_checkpoints`") +
                                  kOfSubscriber),
                {nobody.system, nobody.subscription}));
  return NoRollbackError();
}

absl::StatusOr<std::optional<v1::Checkpoint>> LockCheckpoint(
    sql::Connection& db, const Subscriber& subscriber) {
  // Unlike FOR UPDATE, this locks the row in every database.
  DQ_TRY(db.Run(
      InDialect(db, std::string("UPDATE `deltaq_checkpoints` SET `init` = "
                                "`init`") +
                        kOfSubscriber),
      {subscriber.system, subscriber.subscription}));
  DQ_ASSIGN(const auto rows, FetchCheckpoint(db, subscriber));
  if (rows.empty()) {
    return Error(Reason::kCheckpointConflict,
                 "the subscription's row in deltaq_checkpoints was deleted");
  }
  return CheckpointIn(rows[0], subscriber);
}

absl::StatusOr<std::optional<v1::Checkpoint>> ReadCheckpoint(
    sql::Connection& db, const Subscriber& subscriber) {
  DQ_ASSIGN(const auto columns,
            db.dialect().ListColumns(db, CheckpointsLayout().name));
  if (columns.empty()) {
    return std::nullopt;
  }
  DQ_ASSIGN(const auto rows, FetchCheckpoint(db, subscriber));
  return rows.empty() ? std::nullopt : CheckpointIn(rows[0], subscriber);
}

absl::Status StoreCheckpoint(sql::Connection& db, const Subscriber& subscriber,
                             const v1::Request& request,
                             std::optional<std::string>& checked) {
  const sql::TableDef checkpoints = CheckpointsLayout();
  DQ_ASSIGN(const auto stamp, db.dialect().LockTable(db, checkpoints.name));
  if (!stamp || stamp != checked) {
    DQ_TRY(CheckOwnTable(db, checkpoints));
    checked = stamp;
  }
  if (!request.has_start() || request.changes()) {
    DQ_TRY(CheckOwnTable(db, TablesLayout()));
  }
  const v1::Checkpoint& end = request.end();
  const std::string now =
      absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone());
  return db.Run(
      InDialect(db, std::string("UPDATE `deltaq_checkpoints` SET `init` = ?, "
                                "`epoch` = ?, `position` = ?, `request` = ?, "
                                "`loaded_at` = ?") +
                        kOfSubscriber),
      {Signed(end.init()), Signed(end.epoch()), Signed(end.position()),
       Signed(request.id()), now, subscriber.system, subscriber.subscription});
}

absl::StatusOr<std::optional<TableEntry>> FindTableEntry(
    sql::Connection& db, const sql::TableName& table) {
  DQ_ASSIGN(const auto rows,
            db.Fetch(InDialect(db,
                               "SELECT `source_system`, `subscription`, "
                               "`source`, `kind`, `key_columns`, `init` FROM "
                               "`deltaq_tables` WHERE `table_name` = ?"),
                     {EntryName(table)}));
  if (rows.empty()) {
    return std::nullopt;
  }
  const auto text = [&](size_t i) { return rows[0][i].value_or(""); };
  return TableEntry{{text(0), text(1)},
                    text(2),
                    text(3),
                    text(4),
                    RequestId{Unsigned(rows[0][5])}};
}

absl::Status StoreTableEntry(sql::Connection& db, const sql::TableName& table,
                             const TableEntry& entry) {
  DQ_TRY(db.Run(
      InDialect(db, "DELETE FROM `deltaq_tables` WHERE `table_name` = ?"),
      {EntryName(table)}));
  return db.Run(
      InDialect(db,
                "INSERT INTO `deltaq_tables` (`table_name`, `source_system`, "
                "`subscription`, `source`, `kind`, `key_columns`, `init`) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)"),
      {EntryName(table), entry.owner.system, entry.owner.subscription,
       entry.source, entry.kind, entry.key_columns,
       Signed(Number(entry.init))});
}

absl::Status AdvanceEntries(sql::Connection& db, const Subscriber& subscriber,
                            std::span<const sql::TableName> tables,
                            RequestId from, RequestId to) {
  constexpr size_t kTablesPerStatement = 500;
  DQ_ASSIGN(const bool has_columns, HasColumnsTable(db));
  if (has_columns) {
    DQ_TRY(CheckOwnTable(db, ColumnsLayout()));
  }
  for (size_t first = 0; first < tables.size(); first += kTablesPerStatement) {
    std::vector<std::string> names;
    for (size_t i = first;
         i < std::min(first + kTablesPerStatement, tables.size()); ++i) {
      names.push_back(EntryName(tables[i]));
    }
    sql::Parameters values = {Signed(Number(to)), Signed(Number(from))};
    values.insert(values.end(), names.begin(), names.end());
    const std::string change =
        fmt::format(" SET `init` = ? WHERE `init` = ? AND `table_name` IN ({})",
                    fmt::join(std::vector<char>(names.size(), '?'), ", "));
    if (has_columns) {
      DQ_TRY(db.Run(InDialect(db, "UPDATE `deltaq_columns`" + change), values));
    }
    values.insert(values.end(), {subscriber.system, subscriber.subscription});
    DQ_TRY(db.Run(
        InDialect(db, "UPDATE `deltaq_tables`" + change +
                          " AND `source_system` = ? AND `subscription` = ?"),
        values));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> HasLoaded(sql::Connection& db,
                               const Subscriber& subscriber,
                               const std::string& source, RequestId init) {
  DQ_ASSIGN(
      const auto rows,
      db.Fetch(
          InDialect(db, std::string("SELECT 1 FROM `deltaq_tables`") +
                            kOfSubscriber + " AND `source` = ? AND `init` = ?"),
          {subscriber.system, subscriber.subscription, source,
           Signed(Number(init))}));
  return !rows.empty();
}

absl::Status CreateColumnEntries(sql::Connection& db) {
  DQ_ASSIGN(const bool exists, HasColumnsTable(db));
  return exists ? absl::OkStatus()
                : db.dialect().CreateTable(db, ColumnsLayout());
}

absl::StatusOr<std::vector<ColumnEntry>> FindColumnEntries(
    sql::Connection& db, const sql::TableName& table) {
  std::vector<ColumnEntry> entries;
  DQ_ASSIGN(const bool exists, HasColumnsTable(db));
  if (!exists) {
    return entries;
  }
  DQ_ASSIGN(const auto rows,
            db.Fetch(InDialect(db,
                               "SELECT `column_number`, `column_name`, "
                               "`loaded_as`, `field_id`, `seventh_digit`, "
                               "`field_type`, `native_type`, `removed`, `init` "
                               "FROM `deltaq_columns` WHERE `table_name` = ? "
                               "ORDER BY `column_number`"),
                     {EntryName(table)}));
  for (const sql::Connection::Row& row : rows) {
    entries.push_back({.number = Unsigned(row[0]),
                       .column = row[1].value_or(""),
                       .loaded_as = row[2].value_or(""),
                       .field_id = static_cast<uint32_t>(Unsigned(row[3])),
                       .is_seventh_digit = Unsigned(row[4]) != 0,
                       .type = row[5].value_or(""),
                       .native_type = row[6].value_or(""),
                       .removed = Unsigned(row[7]) != 0,
                       .init = RequestId{Unsigned(row[8])}});
  }
  return entries;
}

absl::Status StoreColumnEntries(sql::Connection& db,
                                const sql::TableName& table,
                                const std::vector<ColumnEntry>& entries) {
  DQ_ASSIGN(const bool exists, HasColumnsTable(db));
  if (!exists) {
    return absl::OkStatus();
  }
  const sql::TableDef layout = ColumnsLayout();
  DQ_TRY(CheckOwnTable(db, layout));
  DQ_TRY(db.Run(
      InDialect(db, "DELETE FROM `deltaq_columns` WHERE `table_name` = ?"),
      {EntryName(table)}));
  const std::string name = EntryName(table);
  sql::Parameters values;
  for (const ColumnEntry& entry : entries) {
    values.insert(
        values.end(),
        {name, Signed(entry.number), entry.column, entry.loaded_as,
         Signed(entry.field_id), Signed(entry.is_seventh_digit ? 1 : 0),
         entry.type, entry.native_type, Signed(entry.removed ? 1 : 0),
         Signed(Number(entry.init))});
  }
  return db.ExecuteMany(
      fmt::format("INSERT INTO {} ({}) {}", QuoteTable(db, layout.name),
                  sql::ColumnList(db, layout.columns),
                  ValuesClause(db, layout.columns.size(), 1)),
      layout.columns.size(), values);
}

absl::StatusOr<std::optional<std::string>> FindProbedTypes(
    sql::Connection& db, const sql::TableName& table) {
  DQ_ASSIGN(const auto rows,
            db.Fetch(InDialect(db,
                               "SELECT `column_types` FROM `deltaq_probes` "
                               "WHERE `table_name` = ?"),
                     {EntryName(table)}));
  return rows.empty() ? std::nullopt : std::optional(rows[0][0].value_or(""));
}

absl::Status StoreProbedTypes(sql::Connection& db, const sql::TableName& table,
                              const std::string& types) {
  DQ_ASSIGN(auto transaction, sql::Transaction::Begin(db, sql::Access::kWrite));
  DQ_TRY(db.Run(
      InDialect(db, "DELETE FROM `deltaq_probes` WHERE `table_name` = ?"),
      {EntryName(table)}));
  DQ_TRY(db.Run(InDialect(db,
                          "INSERT INTO `deltaq_probes` (`table_name`, "
                          "`column_types`) VALUES (?, ?)"),
                {EntryName(table), types}));
  return transaction.Commit();
}

absl::Status CheckNoDefect(const sql::TableName& table,
                           const sql::TableInfo& info) {
  if (info.defect.empty()) {
    return absl::OkStatus();
  }
  return Error(Reason::kUnsupported,
               fmt::format("table {} {}", table, info.defect));
}

}  // namespace deltaq::load
