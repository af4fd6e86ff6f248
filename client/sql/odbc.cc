#include <array>

#include "base/try.h"
#include "client/sql/dialect.h"
#include "client/sql/drivers.h"
#include "client/sql/odbc_handle.h"
#include "client/sql/odbc_rows.h"
#include "deltaq/errors.h"

namespace deltaq::sql {
namespace {

// What makes a driver stream its results and leave values alone. MariaDB's
// streams from version 3.1.17.
std::string_view DriverOptions(Product product) {
  switch (product) {
    case Product::kPostgres:
      return ";UseDeclareFetch=1;Fetch=1000;BoolsAsChar=0;TrueIsMinus1=0;"
             "LFConversion=0;ByteaAsLongVarBinary=1";
    case Product::kMariadb:
      return ";CHARSET=utf8mb4;NO_CACHE=1;FORWARDONLY=1;AUTO_RECONNECT=0";
    default:
      return "";
  }
}

// ODBC passes integer attributes in a pointer's place.
SQLPOINTER AsAttribute(uintptr_t value) {
  return reinterpret_cast<SQLPOINTER>(value);  // NOLINT(*-no-int-to-ptr)
}

// What the driver reads while a statement executes.
struct OdbcBinding {
  SQLSMALLINT c_type = SQL_C_CHAR;
  SQLSMALLINT sql_type = SQL_VARCHAR;
  const void* data = "";
  SQLLEN bytes = 0;
  WideText wide;
};

absl::StatusOr<OdbcBinding> BindingOf(const Parameter& value, Product product,
                                      bool wide_text) {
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
  if (product == Product::kPostgres) {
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
    DQ_TRY(Dial(std::string(settings)));
    const std::string name = Info(SQL_DBMS_NAME);
    if (name == "PostgreSQL") {
      dialect_ = &PostgresDialect();
    } else if (name == "MariaDB" || name == "MySQL") {
      dialect_ = &MariadbDialect();
    }
    if (Info(SQL_IDENTIFIER_QUOTE_CHAR) == "`") {
      quote_ = '`';
    }
    if (dialect_->product() == Product::kUnknown) {
      return absl::OkStatus();
    }
    ansi_ = Info(SQL_DRIVER_NAME).starts_with("psqlodbca");
    wide_ = !ansi_ && dialect_->product() != Product::kMariadb;
    // Only now do we know whose options to add.
    SQLDisconnect(db_.get());
    settings = settings.substr(0, settings.find_last_not_of("; ") + 1);
    DQ_TRY(
        Dial(std::string(settings).append(DriverOptions(dialect_->product()))));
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
    DQ_TRY(Call(prepared, parameters));
    SQLLEN count = 0;
    SQLRowCount(prepared.get(), &count);
    return std::max<int64_t>(count, 0);
  }

  absl::Status ExecuteMany(std::string_view statement, size_t width,
                           std::span<const Parameter> parameters) override {
    DQ_ASSIGN(const OdbcHandle prepared, Prepare(statement));
    for (size_t at = 0; at < parameters.size(); at += width) {
      DQ_TRY(Call(prepared, parameters.subspan(at, width)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Rows>> Query(
      std::string_view statement, const Parameters& parameters) override {
    DQ_ASSIGN(OdbcHandle prepared, Prepare(statement));
    DQ_TRY(Call(prepared, parameters));
    return ReadOdbcRows(std::move(prepared), wide_);
  }

  absl::Status Begin(Access access) override {
    // These two read from a snapshot at a level where the standard does not.
    const uintptr_t consistent = dialect_->product() == Product::kUnknown
                                     ? SQL_TXN_SERIALIZABLE
                                     : SQL_TXN_REPEATABLE_READ;
    DQ_TRY(Set(SQL_ATTR_TXN_ISOLATION,
               access == Access::kWrite ? SQL_TXN_READ_COMMITTED : consistent));
    return Set(SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_OFF);
  }
  absl::Status Commit() override { return End(SQL_COMMIT); }
  void Rollback() override { End(SQL_ROLLBACK).IgnoreError(); }

 private:
  absl::Status Dial(const std::string& settings) {
    DQ_ASSIGN(WideText wide, Widen(settings));
    return db_.Check(SQLDriverConnectW(
        db_.get(), nullptr, wide.data(), static_cast<SQLSMALLINT>(wide.size()),
        nullptr, 0, nullptr, SQL_DRIVER_NOPROMPT));
  }

  // For answers in ASCII.
  std::string Info(SQLUSMALLINT what) const {
    std::array<char, 128> text{};
    SQLSMALLINT size = 0;
    SQLGetInfo(db_.get(), what, text.data(), text.size() - 1, &size);
    return text.data();
  }

  absl::Status Set(SQLINTEGER attribute, uintptr_t value) {
    return Judge(db_.Check(
        SQLSetConnectAttrW(db_.get(), attribute, AsAttribute(value), 0)));
  }

  absl::Status End(SQLSMALLINT how) {
    DQ_TRY(Judge(db_.Check(SQLEndTran(SQL_HANDLE_DBC, db_.get(), how))));
    return Set(SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_ON);
  }

  // Drivers do not always say in the error that the connection is gone.
  absl::Status Judge(const absl::Status& status) const {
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
    DQ_TRY(Judge(statement.Check(
        ansi_ ? SQLPrepare(statement.get(), narrow.data(), narrow.size())
              : SQLPrepareW(statement.get(), wide.data(), wide.size()))));
    return statement;
  }

  absl::Status Call(const OdbcHandle& statement,
                    std::span<const Parameter> parameters) {
    std::vector<OdbcBinding> bindings(parameters.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      OdbcBinding& binding = bindings[i];
      DQ_ASSIGN(binding, BindingOf(parameters[i], dialect_->product(), wide_));
      const SQLLEN size = std::max<SQLLEN>(binding.bytes, 1);
      DQ_TRY(statement.Check(SQLBindParameter(
          statement.get(), i + 1, SQL_PARAM_INPUT, binding.c_type,
          binding.sql_type, size, 0, const_cast<void*>(binding.data), size,
          &binding.bytes)));
    }
    return Judge(statement.Check(SQLExecute(statement.get())));
  }

  OdbcHandle environment_;
  OdbcHandle db_;
  const Dialect* dialect_ = &UnknownDialect();
  char quote_ = '"';
  // PostgreSQL's driver without UTF-16, whose session we put in UTF-8.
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
