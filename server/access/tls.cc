#include "server/access/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>

#include "deltaq/errors.h"

namespace deltaq::server {
namespace {

// Returns the first object that `read` finds in PEM text, or null.
template <typename Object, typename Read>
auto ReadPem(const std::string& text, Read read, void (*release)(Object*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  // OpenSSL would otherwise ask on the terminal.
  const auto no_password = [](char*, int, int, void*) { return -1; };
  return std::unique_ptr<Object, void (*)(Object*)>(
      read(input.get(), nullptr, no_password, nullptr), release);
}

const char* FindTlsProblem(const TlsSettings& tls) {
  const auto certificate =
      ReadPem(tls.certificate_chain, PEM_read_bio_X509, X509_free);
  if (!certificate) {
    return "tls.certificate must name a PEM file with the server's certificate";
  }
  const auto key =
      ReadPem(tls.private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) {
    return "tls.key must name a PEM file with a private key and no password";
  }
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return "tls.key does not belong to the first certificate in "
           "tls.certificate";
  }
  if (!tls.client_authorities.empty() &&
      !ReadPem(tls.client_authorities, PEM_read_bio_X509, X509_free)) {
    return "tls.client_ca must name a PEM file of certificates";
  }
  if (!tls.peer_authorities.empty() &&
      !ReadPem(tls.peer_authorities, PEM_read_bio_X509, X509_free)) {
    return "tls.peer_ca must name a PEM file of certificates";
  }
  return nullptr;
}

}  // namespace

absl::Status CheckTls(const TlsSettings& tls) {
  const char* problem = FindTlsProblem(tls);
  ERR_clear_error();
  return problem == nullptr ? absl::OkStatus()
                            : Error(Reason::kInvalidArgument, problem);
}

}  // namespace deltaq::server
