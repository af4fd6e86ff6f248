#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace deltaq {

// Reads two hex digits a byte, and returns nothing for any other text. Abseil
// has no such call that both Debian 12 and 13 accept.
std::optional<std::string> DecodeHex(std::string_view hex);

}  // namespace deltaq
