#include <algorithm>
#include <array>

#include "base/postgres/pq.h"
#include "base/try.h"
#include "client/sql/declared_type.h"
#include "client/sql/dialect.h"
#include "client/sql/drivers.h"
#include "client/sql/postgres_session.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

using PgKind = pq::Result::Kind;

// The built-in types' numbers never change.
constexpr uint32_t kPgBool = 16;
constexpr uint32_t kPgBytea = 17;
constexpr uint32_t kPgChar = 1042;
constexpr uint32_t kPgVarchar = 1043;
constexpr uint32_t kPgNumeric = 1700;
constexpr std::array<std::pair<uint32_t, std::string_view>, 19> kPgTypes = {{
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

std::string PgTypeName(uint32_t type, int modifier) {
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
      spelled.pointers_.push_back(std::holds_alternative<Null>(value) ? nullptr
                                                                      : &text);
    }
    return spelled;
  }

  pq::Parameters get() const { return pointers_; }

 private:
  std::vector<std::string> texts_;
  std::vector<const std::string*> pointers_;
};

class PgRows final : public Rows {
 public:
  explicit PgRows(pq::Session& session) : session_(session) {}

  ~PgRows() override {
    if (has_row()) {
      session_.Cancel();
      session_.DiscardResults();
    }
  }

  absl::Status Start() {
    DQ_TRY(Receive());
    for (int i = 0; i < row_.columns(); ++i) {
      columns_.push_back(DeclaredColumn(
          std::string(row_.ColumnName(i)),
          PgTypeName(row_.ColumnType(i), row_.ColumnTypeModifier(i))));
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
    if (row_.IsNull(0, index)) {
      return std::nullopt;
    }
    const std::string_view text = row_.Value(0, index);
    switch (row_.ColumnType(index)) {
      case kPgBool:
        return text == "t" ? "true" : "false";
      case kPgBytea:
        return text.substr(2);
      default:
        return text;
    }
  }

 private:
  bool has_row() const { return row_.kind() == PgKind::kRow; }

  absl::Status Receive() {
    row_ = session_.Receive();
    if (has_row()) {
      return absl::OkStatus();
    }
    session_.DiscardResults();
    return row_.kind() == PgKind::kDone ? absl::OkStatus()
                                        : PostgresError(session_, row_);
  }

  pq::Session& session_;
  pq::Result row_;
  bool started_ = false;
  std::vector<ResultColumn> columns_;
};

class PgCopy final : public Copy {
 public:
  explicit PgCopy(pq::Session& session) : session_(session) {}
  ~PgCopy() override {
    if (open_) {
      End("abandoned").IgnoreError();
    }
  }

  absl::Status Put(std::string_view data) override {
    if (!session_.SendCopyData(data)) {
      return End("not sent");
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override { return End(nullptr); }

 private:
  absl::Status End(const char* failure) {
    open_ = false;
    const pq::Result result = session_.EndCopy(failure);
    return result.kind() == PgKind::kDone ? absl::OkStatus()
                                          : PostgresError(session_, result);
  }

  pq::Session& session_;
  bool open_ = true;
};

class PgConnection final : public Connection {
 public:
  explicit PgConnection(std::unique_ptr<pq::Session> session)
      : session_(std::move(session)) {}

  const Dialect& dialect() const override { return PostgresDialect(); }
  std::string Quote(std::string_view name) const override {
    return Enclose(name, '"');
  }
  std::string Placeholder(size_t number) const override {
    return fmt::format("${}", number);
  }

  absl::StatusOr<int64_t> Execute(std::string_view statement,
                                  const Parameters& parameters) override {
    DQ_ASSIGN(const pq::Result result, Call(statement, parameters));
    return result.affected_rows();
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
    if (!session_->StreamRows(std::string(statement), values.get())) {
      return PostgresError(*session_, session_->LastError());
    }
    auto rows = std::make_unique<PgRows>(*session_);
    DQ_TRY(rows->Start());
    return rows;
  }

  bool can_copy() const override { return true; }
  absl::StatusOr<std::unique_ptr<Copy>> StartCopy(
      std::string_view statement) override {
    DQ_TRY(Run(statement));
    return std::make_unique<PgCopy>(*session_);
  }

  absl::Status Begin(Access access) override {
    return Run(access == Access::kWrite
                   ? "BEGIN ISOLATION LEVEL READ COMMITTED"
                   : "BEGIN ISOLATION LEVEL REPEATABLE READ");
  }

  absl::Status Commit() override {
    // COMMIT would report success for rolling it back.
    if (session_->in_failed_transaction()) {
      return DatabaseError(Trouble::kRefused,
                           "PostgreSQL: the transaction has failed");
    }
    return Run("COMMIT");
  }

  void Rollback() override { Run("ROLLBACK").IgnoreError(); }

 private:
  absl::StatusOr<pq::Result> Call(std::string_view statement,
                                  std::span<const Parameter> parameters) {
    DQ_ASSIGN(const auto values, PgParameters::Of(parameters));
    pq::Result result = session_->Execute(std::string(statement), values.get());
    if (result.kind() != PgKind::kDone && result.kind() != PgKind::kCopy) {
      return PostgresError(*session_, result);
    }
    return result;
  }

  const std::unique_ptr<pq::Session> session_;
};

}  // namespace

absl::Status PostgresError(const pq::Session& session,
                           const pq::Result& error) {
  // This is also how PostgreSQL reports that its table of locks is full.
  const bool is_out_of_memory = error.sqlstate() == "53200";
  return DatabaseError(
      session.is_lost() ? Trouble::kLost : TroubleOf(error.sqlstate()),
      fmt::format("PostgreSQL: {}{}{}{}", error.message(),
                  error.detail().empty() ? "" : ". ", error.detail(),
                  is_out_of_memory ? ". If it lacks shared memory, raise "
                                     "max_locks_per_transaction and restart it"
                                   : ""));
}

absl::StatusOr<std::unique_ptr<pq::Session>> ConnectToPostgres(
    std::string_view url,
    std::initializer_list<pq::Session::Option> overrides) {
  const std::string text(url);
  if (!pq::IsValidUrl(text)) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} is not a valid PostgreSQL URL: check its "
                             "parameters' names, and write % as %25",
                             WithoutPassword(url)));
  }
  // Keepalives end the wait for a host that has vanished.
  auto session = pq::Session::Connect(text,
                                      {{"fallback_application_name", "deltaq"},
                                       {"connect_timeout", "30"},
                                       {"keepalives_idle", "30"},
                                       {"keepalives_interval", "10"},
                                       {"keepalives_count", "3"}},
                                      overrides);
  if (!session.ok()) {
    return CannotConnect(url, MessageOf(session.status()));
  }
  return session;
}

absl::StatusOr<std::unique_ptr<Connection>> OpenPostgres(std::string_view url) {
  DQ_ASSIGN(std::unique_ptr<pq::Session> session, ConnectToPostgres(url));
  auto connection = std::make_unique<PgConnection>(std::move(session));
  DQ_TRY(PostgresDialect().SetUpSession(*connection));
  return connection;
}

}  // namespace deltaq::sql
