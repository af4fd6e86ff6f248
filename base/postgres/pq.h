#pragma once

// The project's wrapper around libpq. It owns libpq's handles, and leaves to
// its callers what differs between them: connection settings, retries, and what
// an error means.

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

struct pg_conn;
struct pg_result;

namespace deltaq::pq {

// Returns whether libpq can parse the URL. Ask this before Session::Connect,
// because libpq's own error would quote the URL with its password.
bool IsValidUrl(const std::string& url);

// One answer from the server, or an error of libpq's. Every view that it
// returns lasts as long as the result.
class Result {
 public:
  enum class Kind : uint8_t {
    // The statement has no further results.
    kEnd,
    // The statement has succeeded. Its rows, if there are any, are here.
    kDone,
    // One row of a statement whose rows are streamed.
    kRow,
    // The session is now copying, in either direction or in both.
    kCopy,
    // In a pipeline: everything up to a SendSync has been committed.
    kSync,
    kError,
  };

  // Takes ownership of `result`. Null is kEnd.
  explicit Result(pg_result* result = nullptr);

  Kind kind() const;

  int rows() const;
  int columns() const;
  std::string_view ColumnName(int column) const;
  // The type's OID and its modifier, as in pg_attribute.
  uint32_t ColumnType(int column) const;
  int ColumnTypeModifier(int column) const;

  bool IsNull(int row, int column) const;
  // Returns an empty view for a null.
  std::string_view Value(int row, int column) const;

  // The number of rows that the statement has inserted, updated or deleted.
  int64_t affected_rows() const;

  // The fields of an error or a notice. Each is empty where it is absent. An
  // error of libpq's own, such as a lost connection, has only a message.
  std::string_view sqlstate() const;
  std::string_view message() const;
  std::string_view detail() const;

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

// How a statement's parameters and its result's values are encoded.
enum class Format : uint8_t { kText = 0, kBinary = 1 };

// A null pointer is SQL's NULL. REQUIRES: text has no NUL character.
using Parameters = std::span<const std::string* const>;

// One connection to a server, which sends and receives text as UTF-8. Not
// thread-safe.
//
// Each call that returns a bool returns false on failure, and LastError then
// gives the cause.
class Session {
 public:
  // One of libpq's connection parameters, such as {"replication", "database"}.
  struct Option {
    const char* keyword;
    const char* value;
  };

  // The URL overrides `defaults`, and `overrides` override the URL. A failure
  // is kUnavailable, with libpq's message. REQUIRES: IsValidUrl(url).
  static absl::StatusOr<std::unique_ptr<Session>> Connect(
      const std::string& url, std::initializer_list<Option> defaults,
      std::initializer_list<Option> overrides = {});

  // Takes ownership of `connection`.
  explicit Session(pg_conn* connection);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Returns libpq's latest error, as a result of the kind kError.
  Result LastError() const;
  // Returns whether libpq has found the connection broken.
  bool is_lost() const;
  // Returns whether a statement has failed in the open transaction.
  bool in_failed_transaction() const;

  // Notices and warnings are dropped unless there is a handler. It gets the
  // name of the server's function that raised one, which is never translated.
  void set_notice_handler(
      std::function<void(std::string_view function)> handler);

  // Runs one statement and waits for its result, which is never kEnd.
  Result Execute(const std::string& sql, Parameters parameters);

  // Starts one statement. Receive then returns each row as a result of its own,
  // followed by kDone or kError, and then kEnd.
  [[nodiscard]] bool StreamRows(const std::string& sql, Parameters parameters);
  // Starts a statement in the simple protocol, the only one that a replication
  // connection has.
  [[nodiscard]] bool SendCommand(const std::string& command);
  // Waits for the next result.
  Result Receive();
  // Discards results up to kEnd, or up to the start of a copy.
  void DiscardResults();
  // Asks the server to cancel the running statement. Its results must still be
  // received.
  void Cancel();

  // These two continue a COPY FROM STDIN. Ending it with a `failure` other than
  // null makes the server drop the data. The result is never kEnd.
  [[nodiscard]] bool SendCopyData(std::string_view data);
  Result EndCopy(const char* failure);

  // In pipeline mode, statements are sent without waiting for those before
  // them, and all statements up to a SendSync form one transaction. No Send
  // blocks. Each gives one result and then kEnd, but SendSync gives only kSync.
  [[nodiscard]] bool EnterPipelineMode();
  [[nodiscard]] bool SendPrepare(const std::string& name,
                                 const std::string& sql);
  [[nodiscard]] bool SendPrepared(const std::string& name,
                                  Parameters parameters, Format format);
  [[nodiscard]] bool SendSync();

  // Sends and reads until Receive would not block. Returns kSilent if nothing
  // could be sent or read for as long as `silence`, and may then be called
  // again.
  enum class Wait : uint8_t { kReady, kSilent, kFailed };
  Wait AwaitResult(std::chrono::milliseconds silence);

  // Waits for the next message of a copy from the server. `data` lasts until
  // the next call. kFailed also means that the copy has ended: Receive tells
  // how.
  Wait ReceiveCopyData(std::chrono::milliseconds silence,
                       std::string_view& data);
  // Sends what SendCopyData has buffered.
  [[nodiscard]] bool Flush();

  // Returns whether the server has sent something or hung up. Never blocks.
  bool HasUnreadInput() const;

 private:
  // Returns LastError in place of a null.
  Result ResultOrError(pg_result* result) const;

  pg_conn* const connection_;
  std::function<void(std::string_view)> notice_handler_;
  // What ReceiveCopyData last returned. libpq has allocated it.
  char* copy_data_ = nullptr;
};

}  // namespace deltaq::pq
