#pragma once

// A backup copies every id, so ids cannot reveal a restore. Each start
// therefore begins a random epoch, and a position is known only together with
// its epoch.

#include <cstdint>
#include <string>

#include "deltaq/ids.h"
#include "deltaq/v1/consumer.pb.h"
#include "server/format/stored.pb.h"

namespace deltaq::server {

v1::Checkpoint MakeCheckpoint(const stored::Epochs& epochs,
                              const std::string& subscription, RequestId init,
                              Position position);

// Where a target that holds this checkpoint stands, seen from the pointer.
v1::Standing StandingOf(const v1::Checkpoint& checkpoint,
                        const std::string& subscription,
                        const stored::Pointer& pointer,
                        const stored::Epochs& epochs, Position head);

}  // namespace deltaq::server
