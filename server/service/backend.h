#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/byte_budget.h"

namespace deltaq::storage {
class Store;
}

namespace deltaq::server {

class AttachedExtractors;
class Peers;
class Systems;
class Threads;

// The parts of a running server that calls work with. Everything that it points
// to must outlive the service and the tasks of its calls.
struct Backend {
  Systems* systems = nullptr;
  Threads* threads = nullptr;
  AttachedExtractors* extractors = nullptr;
  Peers* peers = nullptr;
  const storage::Store* store = nullptr;
  // The engines' budget, which `max_working_bytes` sets.
  const ByteBudget* working_bytes = nullptr;
  // Copies the store into a new folder, given by its absolute path. Blocks.
  std::function<absl::Status(const std::string& directory)> backup;

  // A backlog or a last extraction is a problem once it is this old.
  absl::Duration max_age;

  // DescribeServer reports these two.
  std::string version;
  std::string store_kind;
};

}  // namespace deltaq::server
