#pragma once

#include <functional>

#include "deltaq/v1/consumer.pb.h"
#include "server/commit/environment.h"

namespace deltaq::server {

// An Open that has found nothing new, and waits. Neither function may block.
struct WaitingOpen {
  v1::OpenRequest call;
  // Is called once, as a Reply is, when the call may have a new answer. The
  // caller then opens again.
  std::function<void()> wake;
  // Optional. The engine offers to open a delta within the commit that pushes
  // its records. The caller returns where to answer, in place of being woken,
  // or null to decline.
  std::function<Reply<v1::OpenResponse>()> accept_offer;
};

}  // namespace deltaq::server
