#pragma once

#include <memory>
#include <optional>

#include "server/access/tls.h"
#include "server/service/call_stream.h"

namespace deltaq::server {

// Calls the other servers as any client does. With TLS, it checks their
// certificates, and shows this server's own to those that ask for one.
std::unique_ptr<Peers> NewGrpcPeers(const std::optional<TlsSettings>& tls);

}  // namespace deltaq::server
