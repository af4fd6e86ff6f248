#include "server/access/odata_subscriptions.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "fmt/format.h"

namespace deltaq::server {
namespace {

// Returns text of at most `max_size` characters, and without a hyphen. Where
// that loses anything, it ends with a hash of the whole.
std::string NamePart(std::string_view text, size_t max_size) {
  constexpr size_t kHashBytes = 4;
  std::string part(text);
  std::ranges::replace_if(
      part, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  if (part == text && part.size() <= max_size) {
    return part;
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         digest.data());
  return fmt::format(
      "{}_{:02x}", part.substr(0, max_size - 2 * kHashBytes - 1),
      fmt::join(digest.begin(), digest.begin() + kHashBytes, ""));
}

std::string PrefixOf(const Caller& caller) {
  return fmt::format("odata-{}-", NamePart(caller.name, 16));
}

}  // namespace

std::string ODataSubscriptionName(const Caller& caller, std::string_view user,
                                  std::string_view source) {
  constexpr size_t kMaxSize = 58;
  const std::string start =
      fmt::format("{}{}-", PrefixOf(caller), NamePart(user, 16));
  return start + NamePart(source, kMaxSize - start.size());
}

bool IsODataSubscriptionOf(const Caller& caller, std::string_view name) {
  return name.starts_with(PrefixOf(caller));
}

}  // namespace deltaq::server
