#pragma once

#include <string>

#include "absl/strings/str_replace.h"

namespace deltaq {

// Returns a word that a POSIX shell reads as exactly this text.
inline std::string ShellQuoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

}  // namespace deltaq
