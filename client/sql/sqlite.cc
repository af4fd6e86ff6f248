#include <sqlite3.h>

#include <array>
#include <charconv>
#include <map>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/sql/declared_type.h"
#include "client/sql/dialect.h"
#include "client/sql/drivers.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

constexpr int kSqliteLockWaitMs = 10'000;
constexpr size_t kSqliteCachedStatements = 100;

using SqliteHandle = std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)>;
using SqliteStatement = std::shared_ptr<sqlite3_stmt>;

Trouble SqliteTrouble(int code) {
  switch (code) {
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
      return Trouble::kBusy;
    case SQLITE_TOOBIG:
    case SQLITE_MISMATCH:
      return Trouble::kBadValue;
    case SQLITE_CONSTRAINT:
      return Trouble::kConstraint;
    default:
      return Trouble::kRefused;
  }
}

absl::Status SqliteError(sqlite3* db) {
  const int code = sqlite3_errcode(db);
  if (code == SQLITE_NOTADB) {
    return DatabaseError(Trouble::kRefused,
                         fmt::format("{} is not a SQLite database",
                                     sqlite3_db_filename(db, "main")));
  }
  // A pipeline has two databases, and these errors do not tell which.
  const bool concerns_file = code == SQLITE_CORRUPT || code == SQLITE_BUSY ||
                             code == SQLITE_FULL || code == SQLITE_READONLY;
  return DatabaseError(
      SqliteTrouble(code),
      fmt::format("SQLite: {}{}", sqlite3_errmsg(db),
                  concerns_file
                      ? fmt::format(" ({})", sqlite3_db_filename(db, "main"))
                      : ""));
}

struct SqliteBinder {
  int operator()(Null) const { return sqlite3_bind_null(statement, number); }
  int operator()(int64_t value) const {
    return sqlite3_bind_int64(statement, number, value);
  }
  int operator()(double value) const {
    return sqlite3_bind_double(statement, number, value);
  }
  // A null pointer would bind NULL.
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, number,
                               text.empty() ? "" : text.data(), text.size(),
                               SQLITE_TRANSIENT, SQLITE_UTF8);
  }
  int operator()(Blob blob) const {
    return sqlite3_bind_blob64(statement, number,
                               blob.bytes.empty() ? "" : blob.bytes.data(),
                               blob.bytes.size(), SQLITE_TRANSIENT);
  }

  sqlite3_stmt* statement;
  int number;
};

class SqliteRows final : public Rows {
 public:
  explicit SqliteRows(SqliteStatement statement)
      : statement_(std::move(statement)) {}
  ~SqliteRows() override { sqlite3_reset(statement_.get()); }

  // Only the first step compiles a statement anew after a change of schema, so
  // its columns are not known before.
  absl::Status Start() {
    DQ_ASSIGN(first_, Step());
    for (int i = 0; i < sqlite3_column_count(statement_.get()); ++i) {
      const char* type = sqlite3_column_decltype(statement_.get(), i);
      columns_.push_back(DeclaredColumn(
          sqlite3_column_name(statement_.get(), i), type ? type : ""));
    }
    spelled_.resize(columns_.size());
    return absl::OkStatus();
  }

  const std::vector<ResultColumn>& columns() const override { return columns_; }

  absl::StatusOr<bool> Next() override {
    if (first_) {
      return *std::exchange(first_, std::nullopt);
    }
    return sqlite3_stmt_busy(statement_.get()) ? Step() : false;
  }

  std::optional<std::string_view> cell(size_t column) const override {
    sqlite3_stmt* row = statement_.get();
    const int index = static_cast<int>(column);
    const int type = sqlite3_column_type(row, index);
    std::string& spelled = spelled_[column];
    if (type == SQLITE_NULL) {
      return std::nullopt;
    }
    if (type == SQLITE_INTEGER) {
      return spelled = std::to_string(sqlite3_column_int64(row, index));
    }
    if (type == SQLITE_FLOAT) {
      // SQLite's own text has 15 digits. Without an exponent, ours also reads
      // as a decimal.
      std::array<char, 400> digits;
      return spelled.assign(digits.data(),
                            std::to_chars(digits.begin(), digits.end(),
                                          sqlite3_column_double(row, index),
                                          std::chars_format::fixed)
                                .ptr);
    }
    const void* data = type == SQLITE_TEXT ? sqlite3_column_text(row, index)
                                           : sqlite3_column_blob(row, index);
    const std::string_view bytes(static_cast<const char*>(data),
                                 sqlite3_column_bytes(row, index));
    if (type == SQLITE_TEXT) {
      return bytes;
    }
    spelled.clear();
    AppendHex(bytes, spelled);
    return spelled;
  }

  bool is_blob(size_t column) const override {
    return sqlite3_column_type(statement_.get(), static_cast<int>(column)) ==
           SQLITE_BLOB;
  }

  bool is_number(size_t column) const override {
    const int type =
        sqlite3_column_type(statement_.get(), static_cast<int>(column));
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
  }
  bool is_float(size_t column) const override {
    return sqlite3_column_type(statement_.get(), static_cast<int>(column)) ==
           SQLITE_FLOAT;
  }

 private:
  absl::StatusOr<bool> Step() {
    const int code = sqlite3_step(statement_.get());
    if (code != SQLITE_ROW && code != SQLITE_DONE) {
      return SqliteError(sqlite3_db_handle(statement_.get()));
    }
    return code == SQLITE_ROW;
  }

  SqliteStatement statement_;
  std::optional<bool> first_;
  std::vector<ResultColumn> columns_;
  mutable std::vector<std::string> spelled_;
};

class SqliteConnection final : public Connection {
 public:
  explicit SqliteConnection(SqliteHandle db) : db_(std::move(db)) {}

  const Dialect& dialect() const override { return SqliteDialect(); }

  // In double quotes, the name of a missing column would pass as a string.
  std::string Quote(std::string_view name) const override {
    return Enclose(name, '`');
  }
  std::string Placeholder(size_t /*number*/) const override { return "?"; }

  absl::StatusOr<int64_t> Execute(std::string_view statement,
                                  const Parameters& parameters) override {
    DQ_ASSIGN(const SqliteStatement prepared, Prepare(statement));
    DQ_TRY(RunToEnd(prepared.get(), parameters));
    return sqlite3_changes64(db_.get());
  }

  absl::Status ExecuteMany(std::string_view statement, size_t width,
                           std::span<const Parameter> parameters) override {
    DQ_ASSIGN(const SqliteStatement prepared, Prepare(statement));
    for (size_t at = 0; at < parameters.size(); at += width) {
      DQ_TRY(RunToEnd(prepared.get(), parameters.subspan(at, width)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Rows>> Query(
      std::string_view statement, const Parameters& parameters) override {
    DQ_ASSIGN(SqliteStatement prepared, Prepare(statement));
    DQ_TRY(Bind(prepared.get(), parameters));
    auto rows = std::make_unique<SqliteRows>(std::move(prepared));
    DQ_TRY(rows->Start());
    return rows;
  }

  // sqlite_master has no index, so this remembers each table's row. A table
  // that is not found there is most likely new, and so in one of the last rows.
  absl::StatusOr<std::string> FindCreateStatement(
      const std::string& table) override {
    const std::string name = absl::AsciiStrToLower(table);
    for (const int64_t skipped_rows : {last_table_row_, int64_t{0}}) {
      DQ_TRY(NoteTablesAfter(skipped_rows));
      DQ_ASSIGN(const auto found,
                Fetch("SELECT sql FROM sqlite_master WHERE rowid = ? AND type "
                      "= 'table' AND name = ? COLLATE NOCASE",
                      {table_rows_[name], table}));
      if (!found.empty()) {
        return found[0][0].value_or("");
      }
    }
    return "";
  }

  absl::Status Begin(Access access) override {
    DQ_TRY(CheckSameFile());
    return Run(access == Access::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
  }
  absl::Status Commit() override { return Run("COMMIT"); }
  void Rollback() override { Run("ROLLBACK").IgnoreError(); }

 private:
  absl::Status NoteTablesAfter(int64_t row) {
    DQ_ASSIGN(const auto tables,
              Fetch("SELECT rowid, name FROM sqlite_master WHERE rowid > ? AND "
                    "type = 'table' ORDER BY rowid",
                    {row}));
    for (const Row& table : tables) {
      last_table_row_ =
          table_rows_[absl::AsciiStrToLower(table[1].value_or(""))] =
              std::stoll(*table[0]);
    }
    return absl::OkStatus();
  }

  // A connection would go on using a file that has been replaced.
  absl::Status CheckSameFile() const {
    const std::string_view file = sqlite3_db_filename(db_.get(), "main");
    int has_moved = 0;
    if (!file.empty()) {
      sqlite3_file_control(db_.get(), "main", SQLITE_FCNTL_HAS_MOVED,
                           &has_moved);
    }
    return has_moved == 0
               ? absl::OkStatus()
               : DatabaseError(Trouble::kLost,
                               fmt::format("{} was replaced or deleted", file));
  }

  absl::StatusOr<SqliteStatement> Prepare(std::string_view text) {
    if (const auto found = prepared_.find(text); found != prepared_.end()) {
      return found->second;
    }
    std::string_view rest = text;
    DQ_ASSIGN(const SqliteStatement statement, CompileNext(rest));
    DQ_ASSIGN(const SqliteStatement second, CompileNext(rest));
    if (!statement || second) {
      return DatabaseError(Trouble::kRefused,
                           "SQLite: expected exactly one statement");
    }
    if (prepared_.size() == kSqliteCachedStatements) {
      prepared_.clear();
    }
    return prepared_.emplace(text, statement).first->second;
  }

  // Consumes one statement of `text`. Null if there is none.
  absl::StatusOr<SqliteStatement> CompileNext(std::string_view& text) {
    sqlite3_stmt* statement = nullptr;
    const char* tail = nullptr;
    if (sqlite3_prepare_v2(db_.get(), text.data(),
                           static_cast<int>(text.size()), &statement,
                           &tail) != SQLITE_OK) {
      return SqliteError(db_.get());
    }
    text.remove_prefix(tail - text.data());
    return SqliteStatement(statement, sqlite3_finalize);
  }

  absl::Status Bind(sqlite3_stmt* statement,
                    std::span<const Parameter> parameters) {
    const size_t wanted = sqlite3_bind_parameter_count(statement);
    if (wanted != parameters.size()) {
      return DatabaseError(
          Trouble::kRefused,
          fmt::format("SQLite: the statement takes {} parameters, not {}",
                      wanted, parameters.size()));
    }
    int number = 0;
    for (const Parameter& parameter : parameters) {
      if (std::visit(SqliteBinder{statement, ++number}, parameter) !=
          SQLITE_OK) {
        return SqliteError(db_.get());
      }
    }
    return absl::OkStatus();
  }

  absl::Status RunToEnd(sqlite3_stmt* statement,
                        std::span<const Parameter> parameters) {
    DQ_TRY(Bind(statement, parameters));
    while (sqlite3_step(statement) == SQLITE_ROW) {
    }
    return sqlite3_reset(statement) == SQLITE_OK ? absl::OkStatus()
                                                 : SqliteError(db_.get());
  }

  SqliteHandle db_;
  std::map<std::string, SqliteStatement, std::less<>> prepared_;
  // By name in lower case. They may be out of date.
  std::map<std::string, int64_t> table_rows_;
  int64_t last_table_row_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> OpenSqlite(
    const std::filesystem::path& path, bool create) {
  std::error_code ignored;
  const bool is_new = !path.empty() && !std::filesystem::exists(path, ignored);
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &opened,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX |
                                       (create ? SQLITE_OPEN_CREATE : 0),
                                   nullptr);
  SqliteHandle db(opened, sqlite3_close_v2);
  if (code != SQLITE_OK) {
    return CannotConnect("sqlite:" + path.string(), sqlite3_errstr(code));
  }
  sqlite3_busy_timeout(db.get(), kSqliteLockWaitMs);
  auto connection = std::make_unique<SqliteConnection>(std::move(db));
  if (is_new) {
    // Readers and the writer then never wait for each other. A file that
    // someone else made keeps its mode.
    DQ_TRY(connection->Run("PRAGMA journal_mode = WAL"));
  }
  return connection;
}

}  // namespace deltaq::sql
