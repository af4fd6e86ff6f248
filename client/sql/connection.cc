#include "client/sql/connection.h"

#include "absl/strings/cord.h"
#include "base/try.h"
#include "client/sql/dialect.h"
#include "client/sql/drivers.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

// The payload that marks an error with its trouble.
std::string MarkOfTrouble(Trouble trouble) {
  return fmt::format("deltaq/sql/trouble/{}", static_cast<int>(trouble));
}

bool HasTrouble(const absl::Status& status, Trouble trouble) {
  return !status.ok() && status.GetPayload(MarkOfTrouble(trouble)).has_value();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Copy>> Connection::StartCopy(
    std::string_view /*statement*/) {
  return Error(Reason::kUnsupported, "COPY needs a postgresql:// URL");
}

absl::StatusOr<std::string> Connection::FindCreateStatement(
    const std::string& /*table*/) {
  return Error(Reason::kUnsupported, "only SQLite keeps a table's statement");
}

absl::StatusOr<std::vector<DriverTable>> Connection::ListDriverTables() {
  return Error(Reason::kUnsupported, "listing tables needs an odbc: URL");
}

absl::StatusOr<std::vector<std::string>> Connection::FindDriverKey(
    const DriverTable& /*table*/) {
  return Error(Reason::kUnsupported, "listing keys needs an odbc: URL");
}

absl::Status Connection::Run(std::string_view statement,
                             const Parameters& parameters) {
  return Execute(statement, parameters).status();
}

absl::StatusOr<std::vector<Connection::Row>> Connection::Fetch(
    std::string_view statement, const Parameters& parameters) {
  DQ_ASSIGN(const auto rows, Query(statement, parameters));
  std::vector<Row> result;
  while (true) {
    DQ_ASSIGN(const bool found, rows->Next());
    if (!found) {
      return result;
    }
    Row& row = result.emplace_back();
    for (size_t i = 0; i < rows->columns().size(); ++i) {
      row.emplace_back(rows->cell(i));
    }
  }
}

absl::StatusOr<Transaction> Transaction::Begin(Connection& connection,
                                               Access access) {
  DQ_TRY(connection.Begin(access));
  return Transaction(connection, access);
}

absl::Status Transaction::Commit() {
  if (access_ == Access::kConsistentRead) {
    DQ_TRY(open_->dialect().CheckConsistentRead(*open_));
  }
  DQ_TRY(open_->Commit());
  std::ignore = open_.release();
  return absl::OkStatus();
}

bool IsConnectionLost(const absl::Status& status) {
  return HasTrouble(status, Trouble::kLost);
}

bool IsTemporary(const absl::Status& status) {
  return IsBusy(status) || IsConnectionLost(status);
}

bool IsBusy(const absl::Status& status) {
  return HasTrouble(status, Trouble::kBusy);
}

bool IsTooLarge(const absl::Status& status) {
  return HasTrouble(status, Trouble::kTooLarge);
}

bool IsBadValue(const absl::Status& status) {
  return HasTrouble(status, Trouble::kBadValue);
}

bool ViolatesConstraint(const absl::Status& status) {
  return HasTrouble(status, Trouble::kConstraint);
}

absl::Status DatabaseError(Trouble trouble, std::string_view message) {
  // One line suits logs and a request's message.
  std::string line;
  for (const char c : message) {
    const bool blank = c == ' ' || c == '\n' || c == '\t';
    if (!blank || (!line.empty() && line.back() != ' ')) {
      line += blank ? ' ' : c;
    }
  }
  if (line.ends_with(' ')) {
    line.pop_back();
  }
  absl::Status status = absl::FailedPreconditionError(line);
  if (trouble != Trouble::kRefused) {
    status.SetPayload(MarkOfTrouble(trouble), absl::Cord());
  }
  return status;
}

Trouble TroubleOf(std::string_view sqlstate) {
  if (sqlstate.starts_with("08") || sqlstate.starts_with("57P")) {
    return Trouble::kLost;
  }
  if (sqlstate == "40001" || sqlstate == "40P01" || sqlstate == "55P03") {
    return Trouble::kBusy;
  }
  if (sqlstate.starts_with("22")) {
    return Trouble::kBadValue;
  }
  if (sqlstate.starts_with("23")) {
    return Trouble::kConstraint;
  }
  return sqlstate == "54000" ? Trouble::kTooLarge : Trouble::kRefused;
}

std::string Enclose(std::string_view name, char mark) {
  std::string enclosed(1, mark);
  for (const char c : name) {
    enclosed.append(c == mark ? 2 : 1, c);
  }
  return enclosed + mark;
}

void AppendHex(std::string_view bytes, std::string& out) {
  FormatValue({.kind = FieldType::Kind::kBytes}, bytes, out);
}

absl::Status RefuseNul(std::string_view text) {
  if (text.find('\0') == std::string_view::npos) {
    return absl::OkStatus();
  }
  return DatabaseError(Trouble::kBadValue,
                       "PostgreSQL's text cannot hold a NUL character");
}

absl::Status Explained(const absl::Status& status, std::string_view context,
                       std::string_view advice) {
  if (status.ok() || IsTemporary(status) || IsTooLarge(status)) {
    return status;
  }
  std::string message = std::string(context).append(": ");
  message += MessageOf(status);
  if (!advice.empty()) {
    message.append(message.ends_with('.') ? " " : ". ").append(advice);
  }
  return Error(Reason::kIncompatibleChange, message);
}

}  // namespace deltaq::sql
