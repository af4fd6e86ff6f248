#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "model/arrow/array.h"

namespace deltaq::arrow {

namespace ipc {
struct Batch;
}  // namespace ipc

// The memory that the arrays of one message point into.
struct Body {
  // It may lie in `stored`.
  std::string_view bytes;
  std::string stored;
  std::vector<std::unique_ptr<char[]>> decompressed;
};

// Returns one checked array for each of `types`. `room` is how many bytes
// compressed buffers may still grow to, and shrinks by what they take.
// REQUIRES: the message has passed the verifier.
absl::StatusOr<std::vector<Array>> ReadArrays(const ipc::Batch& batch,
                                              std::span<const Type> types,
                                              Body& body, uint64_t& room);

// Returns the error for a batch that needs more than the room.
absl::Status BatchTooLarge();

}  // namespace deltaq::arrow
