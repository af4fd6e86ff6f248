#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace deltaq::server {

enum class Role : uint8_t { kProducer, kConsumer, kMonitor, kAdmin, kOData };

// Indexed by Role.
inline constexpr std::array<std::string_view, 5> kRoleNames = {
    "producer", "consumer", "monitor", "admin", "odata"};

// The source systems, DataSources or subscriptions that a caller may use.
struct Scope {
  bool Covers(std::string_view name) const;
  bool CoversAll() const;

  // In a pattern, * stands for any run of characters.
  std::vector<std::string> patterns = {"*"};
};

// Who makes a call, and what they may do.
struct Caller {
  // An admin has every role.
  bool Has(Role role) const;

  // The token's name, for logs and errors.
  std::string name;
  std::vector<Role> roles;
  Scope systems;
  Scope sources;
  Scope subscriptions;
};

// Returns the source system that a request's `system` field means.
inline std::string_view SystemName(std::string_view requested) {
  return requested.empty() ? "default" : requested;
}

}  // namespace deltaq::server
