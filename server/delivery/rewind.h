#pragma once

#include "server/commit/transaction.h"

namespace deltaq::server {

// Retention starts again for the records after a pointer that has moved back.
void RestartRetention(const Subscriber& subscriber, Position pointer,
                      Transaction& transaction);

}  // namespace deltaq::server
