#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "deltaq/v1/requests.pb.h"
#include "tests/simulation/rows.h"

namespace deltaq::simulation {

// A consumer's table of one DataSource. It knows its columns only by name, and
// takes records strictly: it overwrites rows with full and after images, and
// sums additive ones.
class Target {
 public:
  Target() = default;
  // Starts with the part of `table` that the subscription sees.
  Target(const v1::SourceView& view, const Filter& filter, const Table& table);

  // Takes the steps that the view's ViewChange lists, and adds the columns that
  // are missing. A column that the view lacks keeps values that go stale.
  void Follow(const v1::SourceView& view);

  // Applies delivered records. Returns what is wrong with the first record that
  // does not fit the table, or empty text if all do.
  std::string Apply(const std::vector<std::string>& lines);

  // The key figure for each combination of key and characteristics in the view.
  std::multimap<std::string, int64_t> Content() const;

 private:
  // Text by the column's name. An empty or a missing cell is null.
  using Cells = std::map<std::string, std::string>;

  void Rename(const google::protobuf::Map<std::string, std::string>& old_names);
  void SetType(const v1::Field& field);
  // The key and the characteristics as one text, and the key figure.
  std::pair<std::string, int64_t> Split(const Cells& row) const;
  bool Apply(char mode, const Cells& row);

  v1::SourceView view_;
  Cells types_;
  // Additive images are kept as they came.
  std::vector<Cells> rows_;
  // The keys whose before image waits for its after image.
  std::set<std::string> unpaired_;
};

}  // namespace deltaq::simulation
