#include "server/access/caller.h"

#include <fnmatch.h>

#include <algorithm>

namespace deltaq::server {

bool Scope::Covers(std::string_view name) const {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == "*" || pattern == name ||
           (name.find('\0') == std::string_view::npos &&
            fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0);
  });
}

bool Scope::CoversAll() const {
  return std::ranges::find(patterns, "*") != patterns.end();
}

bool Caller::Has(Role role) const {
  return std::ranges::any_of(
      roles, [&](Role held) { return held == role || held == Role::kAdmin; });
}

}  // namespace deltaq::server
