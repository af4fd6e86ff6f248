#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "model/arrow/array.h"

namespace deltaq::arrow {

namespace ipc {
struct Schema;
}  // namespace ipc

// One column of a stream.
struct Heading {
  struct Indexes {
    int64_t dictionary_id = 0;
    Type type;
  };

  std::string name;
  Type type;
  // Present if batches hold indexes into a dictionary in place of the values.
  std::optional<Indexes> indexes;
};

// Refuses a column whose type no field can take, such as a list.
// REQUIRES: the message has passed the verifier.
absl::StatusOr<std::vector<Heading>> ReadSchema(const ipc::Schema& schema);

}  // namespace deltaq::arrow
