#pragma once

#include <cstddef>

namespace deltaq::server {

// For the whole server. What goes beyond one is refused with kOverloaded.
struct RpcLimits {
  // Open at once: PushBatches, Upload, ServeExtractor and Open.
  size_t max_streams = 4096;
  // Open at once: Read. Each holds a package.
  size_t max_reads = 256;
  // Open at once: every other RPC.
  size_t max_calls = 4096;
  // Of messages that are received and not yet dealt with.
  size_t max_received_bytes = size_t{128} << 20;
};

}  // namespace deltaq::server
