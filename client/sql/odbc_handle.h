#pragma once

// ODBC's handles, errors and UTF-16. We prefer its wide functions: the
// narrow ones depend on the locale.

#include <sql.h>
#include <sqlext.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace deltaq::sql {

using WideText = std::vector<SQLWCHAR>;

// Convert between UTF-8 and UTF-16. Both refuse text that is not valid Unicode.
absl::StatusOr<WideText> Widen(std::string_view text);
absl::StatusOr<std::string> Narrow(const SQLWCHAR* text, size_t size);

class OdbcHandle {
 public:
  // Allocates a handle. `parent` is null for an environment.
  static absl::StatusOr<OdbcHandle> Make(SQLSMALLINT type,
                                         const OdbcHandle* parent);

  SQLHANDLE get() const { return handle_.get(); }

  // Turns the result of a call on this handle into a status.
  absl::Status Check(SQLRETURN result) const;

 private:
  struct Free {
    void operator()(SQLHANDLE handle) const;
    SQLSMALLINT type;
  };

  OdbcHandle(SQLSMALLINT type, SQLHANDLE handle) : handle_(handle, {type}) {}

  std::unique_ptr<void, Free> handle_;
};

}  // namespace deltaq::sql
