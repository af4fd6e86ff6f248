#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/cluster/systems.h"
#include "server/rpc/threads.h"

namespace deltaq::server {

class ExtractorHub;

// What the handlers of calls work with. Whatever it points to outlives them.
struct Backend {
  // As Systems::Find. May block.
  absl::StatusOr<std::shared_ptr<Engine>> FindEngine(
      std::string_view system) const {
    if (auto engine = systems->FindLoaded(system)) {
      return engine;
    }
    return systems->Find(system);
  }

  Systems* systems = nullptr;
  Threads* threads = nullptr;
  ExtractorHub* extractors = nullptr;
  std::function<v1::DescribeServerResponse()> describe;
  // Takes an absolute path. Blocks.
  std::function<absl::Status(const std::string&)> backup;
};

}  // namespace deltaq::server
