#include "client/sql/odbc_handle.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/try.h"
#include "client/sql/drivers.h"

namespace deltaq::sql {
namespace {

static_assert(sizeof(SQLWCHAR) == 2);
constexpr const char* kUtf16 =
    std::endian::native == std::endian::little ? "UTF-16LE" : "UTF-16BE";

using Converter = std::unique_ptr<void, decltype(&iconv_close)>;

// Returns the number of bytes written.
absl::StatusOr<size_t> Convert(const Converter& converter, const void* in,
                               size_t in_bytes, void* out, size_t out_bytes) {
  char* from = static_cast<char*>(const_cast<void*>(in));
  char* to = static_cast<char*>(out);
  size_t room = out_bytes;
  if (in_bytes > 0 &&
      iconv(converter.get(), &from, &in_bytes, &to, &room) != 0) {
    return DatabaseError(Trouble::kRefused, "ODBC: text is not valid Unicode");
  }
  return out_bytes - room;
}

// MariaDB's driver reports these errors under a generic SQLSTATE.
Trouble MariadbTrouble(SQLINTEGER code) {
  switch (code) {
    case 1205:  // A lock wait timed out.
    case 1412:  // The table was rebuilt after a consistent read began.
      return Trouble::kBusy;
    case 1071:  // The key is too long.
    case 1117:  // The table has too many columns, or its definition is too
                // large.
    case 1118:  // The row is too large.
      return Trouble::kTooLarge;
    case 1265:  // A value would be cut short.
    case 1366:  // A value does not suit its column.
      return Trouble::kBadValue;
    case 1053:  // The server is shutting down.
    case 1927:  // The connection was killed.
    case 2006:  // The server has gone away.
    case 2013:  // The connection was lost.
      return Trouble::kLost;
    default:
      return Trouble::kRefused;
  }
}

}  // namespace

absl::StatusOr<WideText> Widen(std::string_view text) {
  thread_local const Converter converter(iconv_open(kUtf16, "UTF-8"),
                                         iconv_close);
  // The spare unit gives empty text an address, and ends it for drivers that
  // look past the length.
  WideText wide(text.size() + 1);
  DQ_ASSIGN(const size_t bytes, Convert(converter, text.data(), text.size(),
                                        wide.data(), 2 * wide.size()));
  wide.resize(bytes / 2);
  return wide;
}

absl::StatusOr<std::string> Narrow(const SQLWCHAR* text, size_t size) {
  thread_local const Converter converter(iconv_open("UTF-8", kUtf16),
                                         iconv_close);
  std::string narrow(3 * size, '\0');
  DQ_ASSIGN(const size_t bytes,
            Convert(converter, text, 2 * size, narrow.data(), narrow.size()));
  narrow.resize(bytes);
  return narrow;
}

absl::StatusOr<OdbcHandle> OdbcHandle::Make(SQLSMALLINT type,
                                            const OdbcHandle* parent) {
  SQLHANDLE handle = nullptr;
  const SQLRETURN result =
      SQLAllocHandle(type, parent ? parent->get() : nullptr, &handle);
  if (!SQL_SUCCEEDED(result)) {
    return parent ? parent->Check(SQL_ERROR)
                  : DatabaseError(Trouble::kRefused, "ODBC does not start");
  }
  return OdbcHandle(type, handle);
}

void OdbcHandle::Free::operator()(SQLHANDLE handle) const {
  if (type == SQL_HANDLE_DBC) {
    SQLEndTran(type, handle, SQL_ROLLBACK);
    SQLDisconnect(handle);
  }
  SQLFreeHandle(type, handle);
}

absl::Status OdbcHandle::Check(SQLRETURN result) const {
  if (SQL_SUCCEEDED(result) || result == SQL_NO_DATA) {
    return absl::OkStatus();
  }
  std::array<SQLWCHAR, 6> state{};
  std::array<SQLWCHAR, 1024> text{};
  SQLINTEGER code = 0;
  SQLSMALLINT size = 0;
  SQLGetDiagRecW(handle_.get_deleter().type, get(), 1, state.data(), &code,
                 text.data(), text.size() - 1, &size);
  const std::string message =
      Narrow(text.data(), std::ranges::find(text, 0) - text.begin())
          .value_or("the driver's message is not valid Unicode");
  const std::string sqlstate(state.begin(), state.end() - 1);
  Trouble trouble = TroubleOf(sqlstate);
  if (trouble == Trouble::kRefused && message.find("[ma-") != message.npos) {
    trouble = MariadbTrouble(code);
  }
  return DatabaseError(trouble, "ODBC " + sqlstate + ": " + message);
}

}  // namespace deltaq::sql
