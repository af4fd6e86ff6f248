#include <libpq-fe.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/try.h"
#include "client/sql/declared_type.h"
#include "client/sql/dialect.h"
#include "client/sql/drivers.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

using PgHandle = std::unique_ptr<PGconn, decltype(&PQfinish)>;
struct PgClear {
  void operator()(PGresult* result) const { PQclear(result); }
};
using PgResult = std::unique_ptr<PGresult, PgClear>;

// The built-in types' numbers never change.
constexpr Oid kPgBool = 16;
constexpr Oid kPgBytea = 17;
constexpr Oid kPgChar = 1042;
constexpr Oid kPgVarchar = 1043;
constexpr Oid kPgNumeric = 1700;
constexpr std::array<std::pair<Oid, std::string_view>, 19> kPgTypes = {{
    {kPgBool, "boolean"},
    {kPgBytea, "bytea"},
    {19, "name"},
    {20, "bigint"},
    {21, "smallint"},
    {23, "integer"},
    {25, "text"},
    {114, "json"},
    {700, "real"},
    {701, "double precision"},
    {kPgChar, "character"},
    {kPgVarchar, "character varying"},
    {1082, "date"},
    {1083, "time without time zone"},
    {1114, "timestamp without time zone"},
    {1184, "timestamp with time zone"},
    {kPgNumeric, "numeric"},
    {2950, "uuid"},
    {3802, "jsonb"},
}};

std::string PgTypeName(Oid type, int modifier) {
  const auto* known = std::ranges::find_if(
      kPgTypes, [&](const auto& entry) { return entry.first == type; });
  if (known == kPgTypes.end()) {
    return fmt::format("oid {}", type);
  }
  const int size = modifier - 4;  // It counts the value's header.
  if (size >= 0 && type == kPgNumeric) {
    return fmt::format("numeric({},{})", size >> 16, size & 0xffff);
  }
  if (size >= 0 && (type == kPgChar || type == kPgVarchar)) {
    return fmt::format("{}({})", known->second, size);
  }
  return std::string(known->second);
}

// `result` may be null.
absl::Status PgError(PGconn* db, const PGresult* result) {
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const char* primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  const char* detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
  const Trouble trouble = PQstatus(db) == CONNECTION_BAD
                              ? Trouble::kLost
                              : TroubleOf(state ? state : "");
  return DatabaseError(
      trouble,
      fmt::format("PostgreSQL: {}{}{}", primary ? primary : PQerrorMessage(db),
                  detail ? ". " : "", detail ? detail : ""));
}

void PgDrain(PGconn* db) {
  while (const PgResult result{PQgetResult(db)}) {
    const ExecStatusType status = PQresultStatus(result.get());
    if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT) {
      return;  // These would repeat forever.
    }
  }
}

// Parameters as the text that libpq sends.
class PgParameters {
 public:
  static absl::StatusOr<PgParameters> Of(std::span<const Parameter> values) {
    PgParameters spelled;
    spelled.texts_.reserve(values.size());
    for (const Parameter& value : values) {
      std::string& text = spelled.texts_.emplace_back();
      if (const auto* integer = std::get_if<int64_t>(&value)) {
        text = std::to_string(*integer);
      } else if (const auto* real = std::get_if<double>(&value)) {
        text = fmt::to_string(*real);
      } else if (const auto* view = std::get_if<std::string_view>(&value)) {
        DQ_TRY(RefuseNul(*view));
        text = *view;
      } else if (const auto* blob = std::get_if<Blob>(&value)) {
        text = "\\x";
        AppendHex(blob->bytes, text);
      }
      spelled.pointers_.push_back(
          std::holds_alternative<Null>(value) ? nullptr : text.c_str());
    }
    return spelled;
  }

  int size() const { return static_cast<int>(pointers_.size()); }
  const char* const* data() const { return pointers_.data(); }

 private:
  std::vector<std::string> texts_;
  std::vector<const char*> pointers_;
};

class PgRows final : public Rows {
 public:
  explicit PgRows(PGconn* db) : db_(db) {}

  ~PgRows() override {
    if (has_row()) {
      std::array<char, 256> error;
      PGcancel* cancel = PQgetCancel(db_);
      PQcancel(cancel, error.data(), error.size());
      PQfreeCancel(cancel);
      PgDrain(db_);
    }
  }

  absl::Status Start() {
    DQ_TRY(Receive());
    for (int i = 0; i < PQnfields(row_.get()); ++i) {
      columns_.push_back(DeclaredColumn(
          PQfname(row_.get(), i),
          PgTypeName(PQftype(row_.get(), i), PQfmod(row_.get(), i))));
    }
    return absl::OkStatus();
  }

  const std::vector<ResultColumn>& columns() const override { return columns_; }

  absl::StatusOr<bool> Next() override {
    if (std::exchange(started_, true) && has_row()) {
      DQ_TRY(Receive());
    }
    return has_row();
  }

  std::optional<std::string_view> cell(size_t column) const override {
    const int index = static_cast<int>(column);
    if (PQgetisnull(row_.get(), 0, index) != 0) {
      return std::nullopt;
    }
    const std::string_view text(PQgetvalue(row_.get(), 0, index),
                                PQgetlength(row_.get(), 0, index));
    switch (PQftype(row_.get(), index)) {
      case kPgBool:
        return text == "t" ? "true" : "false";
      case kPgBytea:
        return text.substr(2);
      default:
        return text;
    }
  }

 private:
  bool has_row() const {
    return PQresultStatus(row_.get()) == PGRES_SINGLE_TUPLE;
  }

  absl::Status Receive() {
    row_.reset(PQgetResult(db_));
    if (has_row()) {
      return absl::OkStatus();
    }
    PgDrain(db_);
    const ExecStatusType status = PQresultStatus(row_.get());
    return status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK
               ? absl::OkStatus()
               : PgError(db_, row_.get());
  }

  PGconn* db_;
  PgResult row_;
  bool started_ = false;
  std::vector<ResultColumn> columns_;
};

class PgCopy final : public Copy {
 public:
  explicit PgCopy(PGconn* db) : db_(db) {}
  ~PgCopy() override {
    if (open_) {
      End("abandoned").IgnoreError();
    }
  }

  absl::Status Put(std::string_view data) override {
    if (PQputCopyData(db_, data.data(), static_cast<int>(data.size())) != 1) {
      return End("not sent");
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override { return End(nullptr); }

 private:
  absl::Status End(const char* failure) {
    open_ = false;
    PQputCopyEnd(db_, failure);
    const PgResult result(PQgetResult(db_));
    PgDrain(db_);
    return PQresultStatus(result.get()) == PGRES_COMMAND_OK
               ? absl::OkStatus()
               : PgError(db_, result.get());
  }

  PGconn* db_;
  bool open_ = true;
};

class PgConnection final : public Connection {
 public:
  explicit PgConnection(PgHandle db) : db_(std::move(db)) {}

  const Dialect& dialect() const override { return PostgresDialect(); }
  std::string Quote(std::string_view name) const override {
    return Enclose(name, '"');
  }
  std::string Placeholder(size_t number) const override {
    return fmt::format("${}", number);
  }

  absl::StatusOr<int64_t> Execute(std::string_view statement,
                                  const Parameters& parameters) override {
    DQ_ASSIGN(const PgResult result, Call(statement, parameters));
    return std::strtoll(PQcmdTuples(result.get()), nullptr, 10);
  }

  absl::Status ExecuteMany(std::string_view statement, size_t width,
                           std::span<const Parameter> parameters) override {
    for (size_t at = 0; at < parameters.size(); at += width) {
      DQ_TRY(Call(statement, parameters.subspan(at, width)).status());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Rows>> Query(
      std::string_view statement, const Parameters& parameters) override {
    DQ_ASSIGN(const auto values, PgParameters::Of(parameters));
    if (PQsendQueryParams(db_.get(), std::string(statement).c_str(),
                          values.size(), nullptr, values.data(), nullptr,
                          nullptr, 0) != 1) {
      return PgError(db_.get(), nullptr);
    }
    PQsetSingleRowMode(db_.get());
    auto rows = std::make_unique<PgRows>(db_.get());
    DQ_TRY(rows->Start());
    return rows;
  }

  bool can_copy() const override { return true; }
  absl::StatusOr<std::unique_ptr<Copy>> StartCopy(
      std::string_view statement) override {
    DQ_TRY(Run(statement));
    return std::make_unique<PgCopy>(db_.get());
  }

  absl::Status Begin(Access access) override {
    return Run(access == Access::kWrite
                   ? "BEGIN ISOLATION LEVEL READ COMMITTED"
                   : "BEGIN ISOLATION LEVEL REPEATABLE READ");
  }

  absl::Status Commit() override {
    // COMMIT would report success for rolling it back.
    if (PQtransactionStatus(db_.get()) == PQTRANS_INERROR) {
      return DatabaseError(Trouble::kRefused,
                           "PostgreSQL: the transaction has failed");
    }
    return Run("COMMIT");
  }

  void Rollback() override { Run("ROLLBACK").IgnoreError(); }

 private:
  absl::StatusOr<PgResult> Call(std::string_view statement,
                                std::span<const Parameter> parameters) {
    DQ_ASSIGN(const auto values, PgParameters::Of(parameters));
    PgResult result(PQexecParams(db_.get(), std::string(statement).c_str(),
                                 values.size(), nullptr, values.data(), nullptr,
                                 nullptr, 0));
    const ExecStatusType status = PQresultStatus(result.get());
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK &&
        status != PGRES_COPY_IN) {
      return PgError(db_.get(), result.get());
    }
    return result;
  }

  PgHandle db_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> OpenPostgres(std::string_view url) {
  const std::string text(url);
  // libpq's own complaint would quote the URL.
  PQconninfoOption* parsed = PQconninfoParse(text.c_str(), nullptr);
  if (parsed == nullptr) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} is not a valid PostgreSQL URL: check its "
                             "parameters' names, and write % as %25",
                             WithoutPassword(url)));
  }
  PQconninfoFree(parsed);

  // The URL overrides what stands before it. Keepalives end the wait for a host
  // that has vanished.
  const std::array<const char*, 8> keys = {
      "fallback_application_name", "connect_timeout",
      "keepalives_idle",           "keepalives_interval",
      "keepalives_count",          "dbname",
      "client_encoding",           nullptr};
  const std::array<const char*, 8> values = {
      "deltaq", "30", "30", "10", "3", text.c_str(), "UTF8", nullptr};
  PgHandle db(PQconnectdbParams(keys.data(), values.data(), 1), PQfinish);
  if (PQstatus(db.get()) != CONNECTION_OK) {
    return CannotConnect(url, PQerrorMessage(db.get()));
  }
  PQsetNoticeProcessor(
      db.get(), [](void*, const char*) {}, nullptr);
  auto connection = std::make_unique<PgConnection>(std::move(db));
  DQ_TRY(PostgresDialect().SetUpSession(*connection));
  return connection;
}

}  // namespace deltaq::sql
