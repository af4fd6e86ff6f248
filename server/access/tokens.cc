#include "server/access/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server {
namespace {

constexpr size_t kMinSecretLength = 16;

// Returns the secret in an Authorization header, or nothing if it holds none.
std::string_view SecretIn(std::string_view authorization) {
  constexpr absl::string_view kScheme = "Bearer ";
  const absl::string_view header(authorization.data(), authorization.size());
  if (!absl::StartsWithIgnoreCase(header, kScheme)) {
    return {};
  }
  const auto secret = absl::StripAsciiWhitespace(header.substr(kScheme.size()));
  return {secret.data(), secret.size()};
}

}  // namespace

absl::Status Tokens::Add(std::string_view secret, Caller caller) {
  const auto refuse = [&](std::string_view problem) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("token {}: {}", caller.name, problem));
  };
  if (secret.size() < kMinSecretLength ||
      !std::ranges::all_of(secret, absl::ascii_isgraph)) {
    return refuse(fmt::format(
        "the secret needs at least {} ASCII characters and no spaces; make one "
        "with `openssl rand -hex 32`",
        kMinSecretLength));
  }
  if (const Caller* other = Find(secret)) {
    return refuse(fmt::format("token {} has the same secret", other->name));
  }
  if (std::ranges::any_of(tokens_, [&](const Token& token) {
        return token.caller.name == caller.name;
      })) {
    return refuse("another token has the same name");
  }
  tokens_.push_back({DigestOf(secret), std::move(caller)});
  return absl::OkStatus();
}

absl::StatusOr<const Caller*> Tokens::Authenticate(
    std::string_view authorization) const {
  if (tokens_.empty()) {
    return &anonymous_;
  }
  const std::string_view secret = SecretIn(authorization);
  if (secret.empty()) {
    return Error(Reason::kUnauthenticated,
                 "this server needs a token; send it as `authorization: Bearer "
                 "TOKEN`");
  }
  if (const Caller* caller = Find(secret)) {
    return caller;
  }
  return Error(Reason::kUnauthenticated,
               "this server does not know the token; ask its operator for one");
}

Tokens::Digest Tokens::DigestOf(std::string_view secret) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(),
         digest.data());
  return digest;
}

// Compares every token in full, so that its time tells nothing about a secret.
const Caller* Tokens::Find(std::string_view secret) const {
  const Digest digest = DigestOf(secret);
  const Caller* found = nullptr;
  for (const Token& token : tokens_) {
    if (CRYPTO_memcmp(token.digest.data(), digest.data(), digest.size()) == 0) {
      found = &token.caller;
    }
  }
  return found;
}

}  // namespace deltaq::server
