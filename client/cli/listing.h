#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/table.h"

namespace deltaq::cli {

// Prints a list up to --limit, as a table or as JSON. A long one goes out block
// by block, so that memory does not grow with it.
class Listing {
 public:
  // `member` names the list in the JSON object.
  Listing(const Invocation& call, const std::string& member,
          uint64_t default_limit);

  // Call this before the first Add. The titles are as for a Table.
  void SetTitles(std::vector<std::string> titles) {
    table_.emplace(std::move(titles));
  }
  // Returns false, and adds nothing, once the list is full or cannot be
  // printed.
  bool Add(std::vector<std::string> cells, const Json& item);
  absl::Status Finish();

 private:
  void PrintBlock();

  const bool json_;
  const uint64_t limit_;
  uint64_t count_ = 0;
  bool more_ = false;
  std::optional<Table> table_;
  std::string json_text_;
  size_t block_bytes_ = 0;
  absl::Status printed_;
};

}  // namespace deltaq::cli
