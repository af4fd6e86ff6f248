#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/definitions/column_guess.h"
#include "client/files/file_format.h"
#include "deltaq/data_source.h"

namespace deltaq::definitions {

// What the user has decided about the DataSource.
struct Proposal {
  std::string name;
  std::vector<std::string> key;
  // Empty: one that takes the record modes found.
  std::string process;
};

struct SeenColumn {
  std::string title;
  // A database's word, where it has one.
  std::optional<FieldType> declared;
  ColumnGuess guess;
  // Of a record mode's column.
  std::string modes;
};

// Gives one value to the column's guess, or notes it as a record mode.
void Classify(SeenColumn& column, std::string_view text);

// Returns a checked definition with a field for each column.
absl::StatusOr<DataSource> Propose(const Proposal& proposal,
                                   const std::vector<SeenColumn>& columns,
                                   const files::FileSettings& settings);

}  // namespace deltaq::definitions
