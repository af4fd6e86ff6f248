#include "model/text/json_array_splitter.h"

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::text {

absl::StatusOr<std::optional<std::string_view>> JsonArraySplitter::Next(
    std::string_view& input) {
  while (!input.empty() && expecting_ != Expecting::kRestOfObject) {
    DQ_TRY(TakeBetweenObjects(input.front()));
    input.remove_prefix(1);
  }
  if (input.empty()) {
    return std::nullopt;
  }
  const size_t size = ScanObject(input);
  if (object_.size() + size > max_object_bytes_) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("an object of the array is over {} bytes long",
                             max_object_bytes_));
  }
  object_ += input.substr(0, size);
  input.remove_prefix(size);
  if (depth_ != 0) {
    return std::nullopt;
  }
  expecting_ = Expecting::kComma;
  return object_;
}

absl::Status JsonArraySplitter::Finish() const {
  if (expecting_ == Expecting::kNothing) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidRecord,
               "the JSON array ends early, before its closing bracket");
}

absl::Status JsonArraySplitter::TakeBetweenObjects(char c) {
  using enum Expecting;
  if (c == ' ' || c == '\t' || c == '\r' || c == '\n') {
    line_of_input_ += c == '\n' ? 1 : 0;
    return absl::OkStatus();
  }
  line_ = line_of_input_;
  if (c == '[' && expecting_ == kArray) {
    expecting_ = kFirstObject;
  } else if (c == '{' &&
             (expecting_ == kFirstObject || expecting_ == kObject)) {
    expecting_ = kRestOfObject;
    object_ = "{";
    depth_ = 1;
  } else if (c == ',' && expecting_ == kComma) {
    expecting_ = kObject;
  } else if (c == ']' && (expecting_ == kFirstObject || expecting_ == kComma)) {
    expecting_ = kNothing;
  } else {
    return Error(Reason::kInvalidRecord,
                 expecting_ == kArray   ? "a JSON array must start with ["
                 : expecting_ == kComma ? "a comma or ] must follow each object"
                 : expecting_ == kNothing
                     ? "the text goes on after the array's end"
                     : "each element of the array must be an "
                       "object, with a member for each field");
  }
  return absl::OkStatus();
}

size_t JsonArraySplitter::ScanObject(std::string_view input) {
  size_t size = 0;
  while (size < input.size() && depth_ != 0) {
    const char c = input[size++];
    line_of_input_ += c == '\n' ? 1 : 0;
    if (after_backslash_) {
      after_backslash_ = false;
    } else if (c == '"') {
      in_string_ = !in_string_;
    } else if (in_string_) {
      after_backslash_ = c == '\\';
    } else if (c == '{') {
      ++depth_;
    } else if (c == '}') {
      --depth_;
    }
  }
  return size;
}

}  // namespace deltaq::text
