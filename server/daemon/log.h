#pragma once

#include <array>
#include <string>
#include <string_view>

namespace deltaq::server {

inline constexpr std::array<std::string_view, 2> kLogFormats = {"text", "json"};
inline constexpr std::array<std::string_view, 4> kLogLevels = {
    "debug", "info", "warning", "error"};

// Sends spdlog's default logger to standard error. Each entry is one line,
// whatever text it quotes.
void StartLog(std::string_view format, const std::string& level);

}  // namespace deltaq::server
