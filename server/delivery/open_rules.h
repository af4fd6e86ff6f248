#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "deltaq/v1/consumer.pb.h"
#include "server/format/stored.pb.h"

namespace deltaq::server {

// Whether an Open starts a request, repeats one, or is a retry.
struct Opening {
  enum class Kind : uint8_t {
    kNew,
    kRepeat,
    // The call is a retry, and has its request already.
    kAnswered,
  };
  Kind kind = Kind::kNew;
  // The mode of a new request.
  stored::Request::Mode mode = stored::Request::MODE_UNSPECIFIED;
  // The request that is repeated or answered. It lies within the pointer.
  const stored::Request* request = nullptr;
};

struct OpenConditions {
  // Where the call's checkpoint stands, if it has one.
  v1::Standing standing = v1::STANDING_UNSPECIFIED;
  // Somebody is reading the unconfirmed request.
  bool being_read = false;
};

// Keeps a change request from a consumer who would take it for a plain delta.
absl::Status CheckAcceptsChanges(const v1::OpenRequest& call);

absl::StatusOr<Opening> DecideOpening(const v1::OpenRequest& call,
                                      const stored::Pointer& pointer,
                                      OpenConditions conditions);

}  // namespace deltaq::server
