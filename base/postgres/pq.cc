#include "base/postgres/pq.h"

#include <libpq-fe.h>
#include <poll.h>

#include <array>
#include <cstdlib>
#include <utility>
#include <vector>

#include "deltaq/errors.h"

namespace deltaq::pq {
namespace {

std::string_view ErrorField(const pg_result* result, int field) {
  const char* text = PQresultErrorField(result, field);
  return text == nullptr ? "" : text;
}

// Parameters as the parallel arrays that libpq takes.
struct ParameterArrays {
  ParameterArrays(Parameters parameters, Format format)
      : count(static_cast<int>(parameters.size())),
        formats(parameters.size(), static_cast<int>(format)) {
    for (const std::string* parameter : parameters) {
      values.push_back(parameter ? parameter->c_str() : nullptr);
      lengths.push_back(parameter ? static_cast<int>(parameter->size()) : 0);
    }
  }

  int count;
  std::vector<int> formats;
  std::vector<const char*> values;
  std::vector<int> lengths;
};

}  // namespace

bool IsValidUrl(const std::string& url) {
  PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
  const bool parsed = options != nullptr;
  PQconninfoFree(options);
  return parsed;
}

Result::Result(pg_result* result) : result_(result, PQclear) {}

Result::Kind Result::kind() const {
  if (result_ == nullptr) {
    return Kind::kEnd;
  }
  switch (PQresultStatus(result_.get())) {
    case PGRES_COMMAND_OK:
    case PGRES_TUPLES_OK:
      return Kind::kDone;
    case PGRES_SINGLE_TUPLE:
      return Kind::kRow;
    case PGRES_COPY_IN:
    case PGRES_COPY_OUT:
    case PGRES_COPY_BOTH:
      return Kind::kCopy;
    case PGRES_PIPELINE_SYNC:
      return Kind::kSync;
    default:
      return Kind::kError;
  }
}

int Result::rows() const { return PQntuples(result_.get()); }

int Result::columns() const { return PQnfields(result_.get()); }

std::string_view Result::ColumnName(int column) const {
  return PQfname(result_.get(), column);
}

uint32_t Result::ColumnType(int column) const {
  return PQftype(result_.get(), column);
}

int Result::ColumnTypeModifier(int column) const {
  return PQfmod(result_.get(), column);
}

bool Result::IsNull(int row, int column) const {
  return PQgetisnull(result_.get(), row, column) != 0;
}

std::string_view Result::Value(int row, int column) const {
  return {PQgetvalue(result_.get(), row, column),
          static_cast<size_t>(PQgetlength(result_.get(), row, column))};
}

int64_t Result::affected_rows() const {
  return std::strtoll(PQcmdTuples(result_.get()), nullptr, 10);
}

std::string_view Result::sqlstate() const {
  return ErrorField(result_.get(), PG_DIAG_SQLSTATE);
}

std::string_view Result::message() const {
  const std::string_view primary =
      ErrorField(result_.get(), PG_DIAG_MESSAGE_PRIMARY);
  return primary.empty() ? PQresultErrorMessage(result_.get()) : primary;
}

std::string_view Result::detail() const {
  return ErrorField(result_.get(), PG_DIAG_MESSAGE_DETAIL);
}

absl::StatusOr<std::unique_ptr<Session>> Session::Connect(
    const std::string& url, std::initializer_list<Option> defaults,
    std::initializer_list<Option> overrides) {
  // libpq expands the URL in place, and lets the later of two values win.
  std::vector<Option> options = defaults;
  options.push_back({"dbname", url.c_str()});
  options.insert(options.end(), overrides);
  options.push_back({"client_encoding", "UTF8"});
  options.push_back({nullptr, nullptr});
  std::vector<const char*> keywords;
  std::vector<const char*> values;
  for (const Option& option : options) {
    keywords.push_back(option.keyword);
    values.push_back(option.value);
  }
  auto session = std::make_unique<Session>(
      PQconnectdbParams(keywords.data(), values.data(), /*expand_dbname=*/1));
  if (session->is_lost()) {
    return Error(Reason::kUnavailable, PQerrorMessage(session->connection_));
  }
  return session;
}

Session::Session(pg_conn* connection) : connection_(connection) {
  PQsetNoticeReceiver(
      connection_,
      [](void* self, const pg_result* notice) {
        if (const auto& handler =
                static_cast<Session*>(self)->notice_handler_) {
          handler(ErrorField(notice, PG_DIAG_SOURCE_FUNCTION));
        }
      },
      this);
}

Session::~Session() {
  PQfreemem(copy_data_);
  PQfinish(connection_);
}

Result Session::LastError() const {
  // This copies the connection's error message.
  return Result(PQmakeEmptyPGresult(connection_, PGRES_FATAL_ERROR));
}

bool Session::is_lost() const { return PQstatus(connection_) != CONNECTION_OK; }

bool Session::in_failed_transaction() const {
  return PQtransactionStatus(connection_) == PQTRANS_INERROR;
}

void Session::set_notice_handler(
    std::function<void(std::string_view)> handler) {
  notice_handler_ = std::move(handler);
}

Result Session::Execute(const std::string& sql, Parameters parameters) {
  const ParameterArrays arrays(parameters, Format::kText);
  return ResultOrError(PQexecParams(connection_, sql.c_str(), arrays.count,
                                    nullptr, arrays.values.data(), nullptr,
                                    nullptr, static_cast<int>(Format::kText)));
}

bool Session::StreamRows(const std::string& sql, Parameters parameters) {
  const ParameterArrays arrays(parameters, Format::kText);
  return PQsendQueryParams(connection_, sql.c_str(), arrays.count, nullptr,
                           arrays.values.data(), nullptr, nullptr,
                           static_cast<int>(Format::kText)) == 1 &&
         PQsetSingleRowMode(connection_) == 1;
}

bool Session::SendCommand(const std::string& command) {
  return PQsendQuery(connection_, command.c_str()) == 1;
}

Result Session::Receive() { return Result(PQgetResult(connection_)); }

void Session::DiscardResults() {
  Result::Kind kind = Receive().kind();
  // libpq repeats kCopy for as long as the copy lasts.
  while (kind != Result::Kind::kEnd && kind != Result::Kind::kCopy) {
    kind = Receive().kind();
  }
}

void Session::Cancel() {
  std::array<char, 256> ignored_error;
  PGcancel* cancel = PQgetCancel(connection_);
  PQcancel(cancel, ignored_error.data(), ignored_error.size());
  PQfreeCancel(cancel);
}

bool Session::SendCopyData(std::string_view data) {
  return PQputCopyData(connection_, data.data(),
                       static_cast<int>(data.size())) == 1;
}

Result Session::EndCopy(const char* failure) {
  // If this fails, the result says why.
  PQputCopyEnd(connection_, failure);
  Result result = ResultOrError(PQgetResult(connection_));
  DiscardResults();
  return result;
}

bool Session::EnterPipelineMode() {
  return PQsetnonblocking(connection_, 1) == 0 &&
         PQenterPipelineMode(connection_) == 1;
}

bool Session::SendPrepare(const std::string& name, const std::string& sql) {
  return PQsendPrepare(connection_, name.c_str(), sql.c_str(), 0, nullptr) == 1;
}

bool Session::SendPrepared(const std::string& name, Parameters parameters,
                           Format format) {
  const ParameterArrays arrays(parameters, format);
  return PQsendQueryPrepared(connection_, name.c_str(), arrays.count,
                             arrays.values.data(), arrays.lengths.data(),
                             arrays.formats.data(),
                             static_cast<int>(format)) == 1;
}

bool Session::SendSync() { return PQpipelineSync(connection_) == 1; }

Session::Wait Session::AwaitResult(std::chrono::milliseconds silence) {
  while (true) {
    const int unsent = PQflush(connection_);
    if (unsent < 0) {
      return Wait::kFailed;
    }
    if (PQisBusy(connection_) == 0) {
      return Wait::kReady;
    }
    pollfd socket{PQsocket(connection_),
                  static_cast<short>(unsent > 0 ? POLLIN | POLLOUT : POLLIN),
                  0};
    if (poll(&socket, 1, static_cast<int>(silence.count())) == 0) {
      return Wait::kSilent;
    }
    if (PQconsumeInput(connection_) == 0) {
      return Wait::kFailed;
    }
  }
}

Session::Wait Session::ReceiveCopyData(std::chrono::milliseconds silence,
                                       std::string_view& data) {
  PQfreemem(std::exchange(copy_data_, nullptr));
  while (true) {
    const int size = PQgetCopyData(connection_, &copy_data_, /*async=*/1);
    if (size > 0) {
      data = {copy_data_, static_cast<size_t>(size)};
      return Wait::kReady;
    }
    if (size < 0) {
      return Wait::kFailed;
    }
    pollfd socket{PQsocket(connection_), POLLIN, 0};
    if (poll(&socket, 1, static_cast<int>(silence.count())) == 0) {
      return Wait::kSilent;
    }
    if (PQconsumeInput(connection_) == 0) {
      return Wait::kFailed;
    }
  }
}

bool Session::Flush() { return PQflush(connection_) == 0; }

bool Session::HasUnreadInput() const {
  pollfd socket{PQsocket(connection_), POLLIN, 0};
  return poll(&socket, 1, 0) != 0;
}

Result Session::ResultOrError(pg_result* result) const {
  return result == nullptr ? LastError() : Result(result);
}

}  // namespace deltaq::pq
