#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "deltaq/v1/requests.pb.h"
#include "tests/simulation/rows.h"

namespace deltaq::simulation {

// A consumer's table, which takes one image form strictly. It overwrites rows
// with full and after images, and sums additive ones.
class Target {
 public:
  // Starts with the part of `table` that the subscription sees.
  Target(const v1::SourceView& view, const Filter& filter, const Table& table);

  // Applies delivered records. Returns what is wrong with the first record that
  // does not fit the table, or empty text if all do.
  std::string Apply(const std::vector<std::string>& lines);

  // The key figure for each combination of key and characteristics.
  const std::map<std::string, int64_t>& content() const { return content_; }

 private:
  bool Has(char field) const {
    return fields_.find(field) != std::string::npos;
  }
  std::string Characteristics(const Row& row) const;
  void Add(const Row& row);
  bool Apply(char mode, const Row& row);

  v1::ImageForm form_;
  // The delivered fields' names, which are one letter each.
  std::string fields_;
  std::map<std::string, int64_t> content_;
  // The keys whose before image waits for its after image.
  std::set<int64_t> unpaired_;
};

}  // namespace deltaq::simulation
