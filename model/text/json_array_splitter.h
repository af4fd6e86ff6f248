#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace deltaq::text {

// Cuts a JSON array of objects into those objects, while its text arrives in
// pieces of any size. It checks only what lies between the objects, so give
// each of them to a JsonSplitter. A copy goes on by itself.
class JsonArraySplitter {
 public:
  explicit JsonArraySplitter(size_t max_object_bytes)
      : max_object_bytes_(max_object_bytes) {}

  // Takes text from the front of `input` until an object is complete, and
  // returns that object. It is valid until the next call. Returns nullopt once
  // all of `input` is taken.
  absl::StatusOr<std::optional<std::string_view>> Next(std::string_view& input);

  // Call this at the end of the text. Fails unless the array has been closed.
  absl::Status Finish() const;

  // The line, from 1, on which the latest object begins. After an error between
  // objects, it is the line of that error.
  uint64_t line() const { return line_; }

 private:
  enum class Expecting : uint8_t {
    kArray,
    kFirstObject,
    kObject,
    kRestOfObject,
    kComma,
    kNothing,
  };

  absl::Status TakeBetweenObjects(char c);
  // Returns how many bytes of `input` belong to the object.
  size_t ScanObject(std::string_view input);

  size_t max_object_bytes_;
  Expecting expecting_ = Expecting::kArray;
  std::string object_;
  size_t depth_ = 0;
  bool in_string_ = false;
  bool after_backslash_ = false;
  uint64_t line_ = 1;
  uint64_t line_of_input_ = 1;
};

}  // namespace deltaq::text
