#pragma once

// A small delta can bring its records along in the answer to Open. That saves
// the Read call, and the commit that marks the request as delivered.

#include "deltaq/v1/consumer.pb.h"
#include "server/commit/system.h"

namespace deltaq::server {

// Whether the call asks for that, and the request is small enough.
bool FitsInAnswer(const stored::Request& request, const v1::OpenRequest& call);

// Reads the request into its `packages`. If that fails, they stay absent, and
// the consumer's Read meets the cause.
// REQUIRES: the request is marked as delivered, so that this commits nothing.
void AttachPackages(System& system, v1::Encoding encoding,
                    v1::Request& request);

}  // namespace deltaq::server
