#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// Valid UTF-8 has no overlong form, no surrogate and nothing above U+10FFFF.

namespace deltaq::utf8 {

// Returns the size in bytes of the longest prefix that is valid UTF-8.
size_t ValidPrefixSize(std::string_view bytes);

inline bool IsValid(std::string_view bytes) {
  return ValidPrefixSize(bytes) == bytes.size();
}

// Returns `bytes` with a question mark in place of each invalid byte.
std::string ReplaceInvalid(std::string_view bytes);

struct Character {
  char32_t code_point;
  size_t size;
};

// Returns nullopt if `bytes` is empty or does not start with valid UTF-8.
std::optional<Character> FirstCharacter(std::string_view bytes);

// Whether `byte` is the second or a later byte of a character.
inline bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

// Counts code points. REQUIRES: `text` is valid.
size_t CountCharacters(std::string_view text);

// Returns the longest prefix of at most `max_bytes` that splits no character.
std::string_view Truncate(std::string_view text, size_t max_bytes);

// Returns a user's text for a message: in quotes, and cut short if it is long.
std::string Excerpt(std::string_view text);

// Lowers the letters of every script, and keeps invalid bytes as they are.
std::string ToLower(std::string_view bytes);

void Append(char32_t code_point, std::string& out);

// Returns how many columns of a terminal the character takes, or nullopt for a
// character that a terminal would obey instead of showing.
std::optional<size_t> DisplayWidth(char32_t code_point);

}  // namespace deltaq::utf8
