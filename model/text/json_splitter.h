#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "deltaq/schema.h"
#include "model/text/text_cell.h"

namespace deltaq::text {

// The native type that makes a JSON field of a text field.
inline constexpr std::string_view kJsonNativeType = "postgresql:json";

// Refuses an object or an array as the value of any field but a JSON field,
// which is text with the native type json or jsonb.
absl::Status CheckTakesNested(const Field& field);

struct JsonMember {
  std::string_view name;
  TextCell value;
};

// Cuts a JSON object into its members. Numbers keep the digits that they were
// written with, so none is rounded. An object or an array within it comes as
// its JSON text, without the white space between tokens. It is not thread-safe.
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
