#pragma once

#include "tests/simulation/world.h"

namespace deltaq::simulation {

// A table that takes one image form strictly: a DSO for full and after images,
// and a cube for additive ones.
class Target {
 public:
  // Starts with the part of `table` that the subscription sees.
  Target(const v1::SourceView& view, const Filter& filter, const Table& table);

  // Returns what is wrong with the first record that does not fit, if any.
  std::string Apply(const server::Lines& lines);

  // The key figure for each combination of key and characteristics.
  const std::map<std::string, int64_t>& content() const { return content_; }

 private:
  std::string Cell(const Row& row) const;
  void Add(const Row& row);
  bool Apply(char mode, const Row& row);

  v1::ImageForm form_;
  std::string fields_;
  std::map<std::string, int64_t> content_;
  std::set<int64_t> unpaired_;
};

}  // namespace deltaq::simulation
