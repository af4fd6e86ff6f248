#include <array>

#include "base/try.h"
#include "client/sql/dialect.h"
#include "client/sql/drivers.h"
#include "client/sql/odbc_handle.h"
#include "client/sql/odbc_rows.h"
#include "deltaq/errors.h"

namespace deltaq::sql {
namespace {

// ODBC passes integer attributes in a pointer's place.
SQLPOINTER AsAttribute(uintptr_t value) {
  return reinterpret_cast<SQLPOINTER>(value);  // NOLINT(*-no-int-to-ptr)
}

SQLSMALLINT LengthOf(const WideText& text) {
  return static_cast<SQLSMALLINT>(text.size());
}

// What the driver reads while a statement executes.
struct OdbcBinding {
  SQLSMALLINT c_type = SQL_C_CHAR;
  SQLSMALLINT sql_type = SQL_VARCHAR;
  const void* data = "";
  SQLLEN bytes = 0;
  WideText wide;
};

absl::StatusOr<OdbcBinding> BindingOf(const Parameter& value,
                                      const Dialect& dialect, bool wide_text) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return OdbcBinding{SQL_C_SBIGINT, SQL_BIGINT, integer};
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return OdbcBinding{SQL_C_DOUBLE, SQL_DOUBLE, real};
  }
  if (const auto* blob = std::get_if<Blob>(&value)) {
    return OdbcBinding{SQL_C_BINARY, SQL_VARBINARY,
                       blob->bytes.empty() ? "" : blob->bytes.data(),
                       std::ssize(blob->bytes)};
  }
  const auto* text = std::get_if<std::string_view>(&value);
  if (text == nullptr) {
    return OdbcBinding{.bytes = SQL_NULL_DATA};
  }
  if (!dialect.traits().text_holds_nul) {
    DQ_TRY(RefuseNul(*text));
  }
  if (!wide_text) {
    return OdbcBinding{.data = text->empty() ? "" : text->data(),
                       .bytes = std::ssize(*text)};
  }
  DQ_ASSIGN(WideText wide, Widen(*text));
  return OdbcBinding{SQL_C_WCHAR, SQL_WVARCHAR, wide.data(),
                     2 * std::ssize(wide), std::move(wide)};
}

class OdbcConnection final : public Connection {
 public:
  OdbcConnection(OdbcHandle environment, OdbcHandle db)
      : environment_(std::move(environment)), db_(std::move(db)) {}

  absl::Status Connect(std::string_view settings) {
    DQ_TRY(DriverConnect(std::string(settings)));
    dialect_ = &DialectOfOdbcName(Info(SQL_DBMS_NAME));
    const OdbcTraits& odbc = dialect_->traits().odbc;
    if (Info(SQL_IDENTIFIER_QUOTE_CHAR) == "`") {
      quote_ = '`';
    }
    ansi_ = Info(SQL_DRIVER_NAME).starts_with("psqlodbca");
    wide_ = odbc.wide_text && !ansi_;
    if (!odbc.options.empty()) {
      // The options depend on the database, so they take a second connection.
      SQLDisconnect(db_.get());
      settings = settings.substr(0, settings.find_last_not_of("; ") + 1);
      DQ_TRY(DriverConnect(std::string(settings).append(odbc.options)));
    }
    return dialect_->SetUpSession(*this);
  }

  const Dialect& dialect() const override { return *dialect_; }
  std::string Quote(std::string_view name) const override {
    return Enclose(name, quote_);
  }
  std::string Placeholder(size_t /*number*/) const override { return "?"; }

  absl::StatusOr<int64_t> Execute(std::string_view statement,
                                  const Parameters& parameters) override {
    DQ_ASSIGN(const OdbcHandle prepared, Prepare(statement));
    DQ_TRY(BindAndExecute(prepared, parameters));
    SQLLEN count = 0;
    SQLRowCount(prepared.get(), &count);
    return std::max<int64_t>(count, 0);
  }

  absl::Status ExecuteMany(std::string_view statement, size_t width,
                           std::span<const Parameter> parameters) override {
    DQ_ASSIGN(const OdbcHandle prepared, Prepare(statement));
    for (size_t at = 0; at < parameters.size(); at += width) {
      DQ_TRY(BindAndExecute(prepared, parameters.subspan(at, width)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Rows>> Query(
      std::string_view statement, const Parameters& parameters) override {
    DQ_ASSIGN(OdbcHandle prepared, Prepare(statement));
    DQ_TRY(BindAndExecute(prepared, parameters));
    return ReadOdbcRows(std::move(prepared), wide_);
  }

  absl::StatusOr<std::vector<DriverTable>> ListDriverTables() override {
    constexpr size_t kSchema = 1;
    constexpr size_t kName = 2;
    DQ_ASSIGN(WideText type, Widen("TABLE"));
    DQ_ASSIGN(OdbcHandle list, OdbcHandle::Make(SQL_HANDLE_STMT, &db_));
    DQ_TRY(DetectLoss(
        list.Check(SQLTablesW(list.get(), nullptr, 0, nullptr, 0, nullptr, 0,
                              type.data(), LengthOf(type)))));
    // SQLite's driver lists the internal tables among the application's.
    const bool is_sqlite = Info(SQL_DBMS_NAME) == "SQLite";
    DQ_ASSIGN(const auto rows, ReadOdbcRows(std::move(list), wide_));
    for (std::vector<DriverTable> tables;;) {
      DQ_ASSIGN(const bool more, rows->Next());
      if (!more) {
        return tables;
      }
      const std::string_view name = rows->cell(kName).value_or("");
      if (!is_sqlite || !name.starts_with("sqlite_")) {
        tables.push_back(
            {std::string(rows->cell(kSchema).value_or("")), std::string(name)});
      }
    }
  }

  absl::StatusOr<std::vector<std::string>> FindDriverKey(
      const DriverTable& table) override {
    constexpr size_t kColumn = 3;
    std::vector<std::string> key;
    SQLUSMALLINT is_supported = SQL_FALSE;
    SQLGetFunctions(db_.get(), SQL_API_SQLPRIMARYKEYS, &is_supported);
    if (is_supported == SQL_FALSE) {
      return key;
    }
    DQ_ASSIGN(WideText schema, Widen(table.schema));
    DQ_ASSIGN(WideText name, Widen(table.name));
    DQ_ASSIGN(OdbcHandle list, OdbcHandle::Make(SQL_HANDLE_STMT, &db_));
    DQ_TRY(DetectLoss(list.Check(SQLPrimaryKeysW(
        list.get(), nullptr, 0, schema.empty() ? nullptr : schema.data(),
        LengthOf(schema), name.data(), LengthOf(name)))));
    DQ_ASSIGN(const auto rows, ReadOdbcRows(std::move(list), wide_));
    while (true) {
      DQ_ASSIGN(const bool more, rows->Next());
      if (!more) {
        return key;
      }
      key.emplace_back(rows->cell(kColumn).value_or(""));
    }
  }

  bool has_consistent_reads() const override {
    SQLUSMALLINT transactions = SQL_TC_NONE;
    SQLUINTEGER levels = 0;
    SQLGetInfo(db_.get(), SQL_TXN_CAPABLE, &transactions, 0, nullptr);
    SQLGetInfo(db_.get(), SQL_TXN_ISOLATION_OPTION, &levels, 0, nullptr);
    return transactions != SQL_TC_NONE && (levels & ConsistentLevel()) != 0;
  }

  absl::Status Begin(Access access) override {
    DQ_TRY(Set(SQL_ATTR_TXN_ISOLATION, access == Access::kWrite
                                           ? SQL_TXN_READ_COMMITTED
                                           : ConsistentLevel()));
    return Set(SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_OFF);
  }
  absl::Status Commit() override { return End(SQL_COMMIT); }
  void Rollback() override { End(SQL_ROLLBACK).IgnoreError(); }

 private:
  uintptr_t ConsistentLevel() const {
    return dialect_->traits().odbc.repeatable_read_is_snapshot
               ? SQL_TXN_REPEATABLE_READ
               : SQL_TXN_SERIALIZABLE;
  }

  absl::Status DriverConnect(const std::string& settings) {
    DQ_ASSIGN(WideText wide, Widen(settings));
    return db_.Check(SQLDriverConnectW(
        db_.get(), nullptr, wide.data(), static_cast<SQLSMALLINT>(wide.size()),
        nullptr, 0, nullptr, SQL_DRIVER_NOPROMPT));
  }

  // Returns a text from SQLGetInfo. REQUIRES: it is ASCII.
  std::string Info(SQLUSMALLINT what) const {
    std::array<char, 128> text{};
    SQLSMALLINT size = 0;
    SQLGetInfo(db_.get(), what, text.data(), text.size() - 1, &size);
    return text.data();
  }

  absl::Status Set(SQLINTEGER attribute, uintptr_t value) {
    return DetectLoss(db_.Check(
        SQLSetConnectAttrW(db_.get(), attribute, AsAttribute(value), 0)));
  }

  absl::Status End(SQLSMALLINT how) {
    DQ_TRY(DetectLoss(db_.Check(SQLEndTran(SQL_HANDLE_DBC, db_.get(), how))));
    return Set(SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_ON);
  }

  // Drivers do not always say in the error that the connection is gone.
  absl::Status DetectLoss(const absl::Status& status) const {
    SQLULEN dead = SQL_CD_FALSE;
    if (!status.ok()) {
      SQLGetConnectAttrW(db_.get(), SQL_ATTR_CONNECTION_DEAD, &dead, 0,
                         nullptr);
    }
    return dead == SQL_CD_TRUE
               ? DatabaseError(Trouble::kLost, MessageOf(status))
               : status;
  }

  absl::StatusOr<OdbcHandle> Prepare(std::string_view text) {
    DQ_ASSIGN(WideText wide, Widen(text));
    std::vector<SQLCHAR> narrow(text.begin(), text.end());
    DQ_ASSIGN(OdbcHandle statement, OdbcHandle::Make(SQL_HANDLE_STMT, &db_));
    DQ_TRY(DetectLoss(statement.Check(
        ansi_ ? SQLPrepare(statement.get(), narrow.data(), narrow.size())
              : SQLPrepareW(statement.get(), wide.data(), wide.size()))));
    return statement;
  }

  absl::Status BindAndExecute(const OdbcHandle& statement,
                              std::span<const Parameter> parameters) {
    std::vector<OdbcBinding> bindings(parameters.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      OdbcBinding& binding = bindings[i];
      DQ_ASSIGN(binding, BindingOf(parameters[i], *dialect_, wide_));
      const SQLLEN size = std::max<SQLLEN>(binding.bytes, 1);
      DQ_TRY(statement.Check(SQLBindParameter(
          statement.get(), i + 1, SQL_PARAM_INPUT, binding.c_type,
          binding.sql_type, size, 0, const_cast<void*>(binding.data), size,
          &binding.bytes)));
    }
    return DetectLoss(statement.Check(SQLExecute(statement.get())));
  }

  OdbcHandle environment_;
  OdbcHandle db_;
  const Dialect* dialect_ = &UnknownDialect();
  char quote_ = '"';
  // The driver is PostgreSQL's ANSI one, which takes statements only as UTF-8.
  bool ansi_ = false;
  // Values travel as UTF-16.
  bool wide_ = true;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> OpenOdbc(std::string_view url) {
  DQ_ASSIGN(OdbcHandle environment, OdbcHandle::Make(SQL_HANDLE_ENV, nullptr));
  DQ_TRY(environment.Check(SQLSetEnvAttr(
      environment.get(), SQL_ATTR_ODBC_VERSION, AsAttribute(SQL_OV_ODBC3), 0)));
  DQ_ASSIGN(OdbcHandle db, OdbcHandle::Make(SQL_HANDLE_DBC, &environment));
  auto connection =
      std::make_unique<OdbcConnection>(std::move(environment), std::move(db));
  const absl::Status status =
      connection->Connect(url.substr(url.find(':') + 1));
  if (!status.ok()) {
    return CannotConnect(url, MessageOf(status));
  }
  return connection;
}

}  // namespace deltaq::sql
