#pragma once

#include <string>

namespace deltaq::server {

// What gRPC and HTTP both serve TLS with. Each member is PEM text.
struct TlsSettings {
  std::string certificate_chain;
  std::string private_key;
  // Unless this is empty, every client must show a certificate that one of
  // these authorities signed.
  std::string client_authorities;
};

}  // namespace deltaq::server
