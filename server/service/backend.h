#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "base/byte_budget.h"

namespace deltaq::storage {
class Store;
}

namespace deltaq::server {

class AttachedExtractors;
class Systems;
class Threads;

// The parts of a running server that calls work with. Everything that it points
// to must outlive the service and the tasks of its calls.
struct Backend {
  Systems* systems = nullptr;
  Threads* threads = nullptr;
  AttachedExtractors* extractors = nullptr;
  const storage::Store* store = nullptr;
  // The engines' budget, which `max_working_bytes` sets.
  const ByteBudget* working_bytes = nullptr;
  // Copies the store into a new folder, given by its absolute path. Blocks.
  std::function<absl::Status(const std::string& directory)> backup;

  // DescribeServer reports these two.
  std::string version;
  std::string store_kind;
};

}  // namespace deltaq::server
