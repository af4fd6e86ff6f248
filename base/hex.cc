#include "base/hex.h"

#include <charconv>
#include <cstdint>

namespace deltaq {

std::optional<std::string> DecodeHex(std::string_view hex) {
  if (hex.size() % 2 != 0) {
    return std::nullopt;
  }
  std::string bytes(hex.size() / 2, '\0');
  const char* digits = hex.data();
  for (char& byte : bytes) {
    uint8_t value = 0;
    if (std::from_chars(digits, digits + 2, value, 16).ptr != digits + 2) {
      return std::nullopt;
    }
    byte = static_cast<char>(value);
    digits += 2;
  }
  return bytes;
}

}  // namespace deltaq
