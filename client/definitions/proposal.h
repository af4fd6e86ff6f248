#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/definitions/column_guess.h"
#include "deltaq/data_source.h"
#include "files/file_format.h"

namespace deltaq::definitions {

// What the user has decided about the DataSource.
struct Proposal {
  std::string name;
  std::vector<std::string> key;
  // If empty, a process is chosen that takes the record modes in the data.
  std::string process;
  // Is told what the user should check before applying the definition.
  std::function<void(std::string_view)> warn = [](std::string_view) {};
};

struct SeenColumn {
  std::string title;
  // The field's type, for a column of a database. It overrides `guess`.
  std::optional<FieldType> declared;
  std::string native_type;
  // The database declares an integer, though `declared` may be a decimal.
  bool declared_integer = false;
  // The source says whether its values add up.
  std::optional<bool> declared_key_figure;
  ColumnGuess guess;
  // The distinct letters in the column, if it holds record modes.
  std::string modes;
};

// Whether a column with this title probably holds amounts of money.
bool NamesMoney(const std::string& title);

// Whether a column outside the key probably holds figures that add up.
bool IsKeyFigure(const SeenColumn& column, const FieldType& type);

// Gives one value to the column's guess, or notes it as a record mode.
void Classify(SeenColumn& column, std::string_view text,
              bool is_number = false);

// Returns a checked definition with a field for each column.
absl::StatusOr<DataSource> Propose(const Proposal& proposal,
                                   const std::vector<SeenColumn>& columns,
                                   const files::FileSettings& settings);

}  // namespace deltaq::definitions
