#pragma once

// The three implementations of Connection, and what they share.

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "client/sql/connection.h"

namespace deltaq::sql {

// An empty path gives a private database that spills to a temporary file.
absl::StatusOr<std::unique_ptr<Connection>> OpenSqlite(
    const std::filesystem::path& path, bool create);
absl::StatusOr<std::unique_ptr<Connection>> OpenPostgres(std::string_view url);
absl::StatusOr<std::unique_ptr<Connection>> OpenOdbc(std::string_view url);

enum class Trouble : uint8_t {
  kRefused,
  kBusy,
  kLost,
  kTooLarge,
  kBadValue,
  kConstraint,
};

// Returns an error of the database, marked for the function in
// connection.h that recognises its trouble. Its code is never UNAVAILABLE,
// which is reserved for deltaq's own server.
absl::Status DatabaseError(Trouble trouble, std::string_view message);

// Classifies an error by its standard SQLSTATE.
Trouble TroubleOf(std::string_view sqlstate);

// Returns the error for a failed connect, with the URL's passwords taken out.
absl::Status CannotConnect(std::string_view url, std::string_view reason);

// Quotes `name` with the character `mark`, doubling any `mark` inside it.
std::string Enclose(std::string_view name, char mark);

void AppendHex(std::string_view bytes, std::string& out);

// PostgreSQL's text cannot hold a NUL, and its drivers would cut the text
// there.
absl::Status RefuseNul(std::string_view text);

}  // namespace deltaq::sql
