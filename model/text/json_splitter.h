#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "model/text/text_cell.h"

namespace deltaq::text {

struct JsonMember {
  std::string_view name;
  TextCell value;
};

// Cuts a JSON object into its members. Numbers keep the digits that they were
// written with, so none is rounded. It is not thread-safe.
class JsonSplitter {
 public:
  JsonSplitter();
  JsonSplitter(const JsonSplitter&) = delete;
  JsonSplitter& operator=(const JsonSplitter&) = delete;
  ~JsonSplitter();

  // Replaces `members`, which are valid until the next call. Fails unless all
  // of `json` is one valid object, and names the column where it can.
  absl::Status Split(std::string_view json, std::vector<JsonMember>& members);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace deltaq::text
