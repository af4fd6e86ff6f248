#pragma once

// Which driver a URL names, and where its secrets are.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace deltaq::sql {

// Fails if Open would refuse the URL before it tries to connect. The error
// quotes nothing of the URL.
absl::Status CheckUrl(std::string_view url);

// Returns the path of "sqlite:PATH", or nullopt for any other URL.
std::optional<std::filesystem::path> SqlitePath(std::string_view url);

// Returns a URL that names the same database and holds no password. That is
// `url` itself if it has none. REQUIRES: CheckUrl accepts it.
std::string RemovePasswords(std::string_view url);

}  // namespace deltaq::sql
