#pragma once

// The paths and queries of URLs.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace deltaq::server {

// Returns the decoded segments of a path, without empty ones. Refuses a bad
// escape, and text that is not UTF-8.
absl::StatusOr<std::vector<std::string>> SplitPath(std::string_view path);

// Leaves only letters, digits and -._~ as they are.
std::string PercentEncoded(std::string_view text);

// The decoded parameters of a query.
class Query {
 public:
  // Refuses what SplitPath does. A plus sign is a space.
  static absl::StatusOr<Query> Parse(std::string_view query);

  const std::vector<std::pair<std::string, std::string>>& parameters() const {
    return parameters_;
  }

  // Refuses any other name, and a repeated one unless it is `repeatable`.
  absl::Status AllowOnly(const std::vector<std::string_view>& names,
                         std::string_view repeatable = "") const;

  std::optional<std::string> Find(std::string_view name) const;
  std::string Text(std::string_view name) const {
    return Find(name).value_or("");
  }
  absl::StatusOr<std::optional<uint64_t>> Number(std::string_view name) const;
  // A switch is on if it is there without a value, or is "true".
  absl::StatusOr<bool> Switch(std::string_view name) const;

 private:
  std::vector<std::pair<std::string, std::string>> parameters_;
};

}  // namespace deltaq::server
