#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace deltaq {

// Returns a word that a POSIX shell reads as exactly this text.
inline std::string ShellQuoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

// The same, but leaves out the quotes where a shell would act on nothing.
inline std::string ShellWord(const std::string& text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("_-./:=@,").find(c) != std::string_view::npos;
  };
  return !text.empty() && std::ranges::all_of(text, is_plain)
             ? text
             : ShellQuoted(text);
}

}  // namespace deltaq
