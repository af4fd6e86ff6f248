#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "deltaq/v1/consumer.pb.h"

namespace deltaq::load {

// What brings the server's pointer to a target's checkpoint.
enum class Settlement : uint8_t { kNothing, kAcknowledge, kRewind };

// The loader's start-up table. `described` says where the checkpoint stands. An
// error means that only a new init can help.
absl::StatusOr<Settlement> SettlementFor(
    const v1::DescribeSubscriptionResponse& described,
    bool replace_unknown_history);

}  // namespace deltaq::load
