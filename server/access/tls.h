#pragma once

#include <string>

#include "absl/status/status.h"

namespace deltaq::server {

// The TLS settings that gRPC and HTTP share. Each member is PEM text.
struct TlsSettings {
  std::string certificate_chain;
  std::string private_key;
  // Unless this is empty, every client must show a certificate that one of
  // these authorities signed.
  std::string client_authorities;
  // Who signed the certificates of the cluster's other servers. If this is
  // empty, `client_authorities` count, or else those of the operating system.
  std::string peer_authorities;
};

// Refuses settings that no client could connect with, and says which of them is
// at fault.
absl::Status CheckTls(const TlsSettings& tls);

}  // namespace deltaq::server
