#pragma once

// The URL of an entity set, and the links that its service returns.

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace deltaq::odata {

inline constexpr std::string_view kWherePasswordBelongs =
    "Put it in DELTAQ_ODATA_PASSWORD. Or put it in ~/.netrc, or in a file that "
    "NETRC names, as a line: machine HOST login USER password PASSWORD";

// Whether the URL starts with "odata:".
bool IsUrl(std::string_view url);

// Returns the URL without the password before its host, or as it is if it has
// none.
std::string RemovePassword(std::string_view url);

// A URL such as odata:https://etl@host/sap/opu/odata/sap/Z_SRV/EntityOfZ, in
// its parts. A "target" is a path with its query, on this origin.
struct Address {
  // Refuses a URL with a password. The errors quote nothing before the host.
  static absl::StatusOr<Address> Parse(std::string_view url);

  // Returns the target of the set, with the user's whole query.
  std::string SetTarget() const;
  // Returns the target of another resource of the service, without the $filter.
  std::string TargetOf(std::string_view resource) const;
  // Returns the target that `link` names, when read at the target `base`. Its
  // query stays as it is. Fails if the link leads to another origin.
  absl::StatusOr<std::string> Resolve(std::string_view base,
                                      std::string_view link) const;
  // Returns a hash that differs if the user, the set or the query does.
  std::string Hash() const;

  // Decoded, and empty if the URL names none.
  std::string user;
  // Such as "https://host:8443". It has no port if that is the default one.
  std::string origin;
  // The service's path, with its last slash.
  std::string root;
  std::string set;
  std::string query;
  // The value of the query's sap-client, or empty.
  std::string sap_client;
};

}  // namespace deltaq::odata
