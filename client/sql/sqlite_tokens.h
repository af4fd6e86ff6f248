#pragma once

// Takes apart the statements in SQLite's catalog, for what no pragma reports.

#include <cstddef>
#include <string>
#include <string_view>

namespace deltaq::sql {

bool StartsSqlComment(std::string_view text);

// Returns the length of the comment, quoted text or word that `text` begins
// with, or else 1. REQUIRES: `text` is not empty.
size_t SqlTokenLength(std::string_view text);

// Returns the condition of a partial index, without comments, or else "".
std::string ConditionOfIndex(std::string_view create_index);

// Whether the trigger runs after a row has changed, and can keep that row's
// other triggers from running while the change stays.
bool CanSkipOtherTriggers(std::string_view create_trigger);

}  // namespace deltaq::sql
