#pragma once

#include <cstdint>
#include <string>

namespace deltaq::storage::postgres {

// What a database says about itself. It is the same under every URL.
struct Identity {
  std::string name;
  uint64_t id = 0;
  // The id of its cluster's first database.
  uint64_t cluster = 0;
};

}  // namespace deltaq::storage::postgres
