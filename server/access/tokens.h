#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/access/caller.h"

namespace deltaq::server {

// The tokens that a server accepts. Thread-safe once they are all added.
class Tokens {
 public:
  // Refuses a secret that is short or unfit for a header, and a secret or name
  // that another token has. Keeps only the secret's hash.
  absl::Status Add(std::string_view secret, Caller caller);

  bool empty() const { return tokens_.empty(); }

  // Takes the value of an Authorization header, "Bearer TOKEN", or nothing.
  // Fails with kUnauthenticated. Without any tokens, everybody is an admin. The
  // result is never null, and lives as long as this object.
  absl::StatusOr<const Caller*> Authenticate(
      std::string_view authorization) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  struct Token {
    Digest digest;
    Caller caller;
  };

  static Digest DigestOf(std::string_view secret);
  const Caller* Find(std::string_view secret) const;

  std::vector<Token> tokens_;
  Caller anonymous_ = {.name = "anonymous", .roles = {Role::kAdmin}};
};

}  // namespace deltaq::server
