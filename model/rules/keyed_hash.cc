#include "model/rules/keyed_hash.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <array>
#include <memory>
#include <string>

#include "base/check.h"
#include "model/batch/internals.h"

namespace deltaq {
namespace {

// Prepares the key once, for any number of messages.
class HmacSha256 {
 public:
  explicit HmacSha256(std::string_view key) {
    EVP_MAC* mac = EVP_MAC_fetch(nullptr, OSSL_MAC_NAME_HMAC, nullptr);
    DQ_CHECK(mac != nullptr, "OpenSSL has HMAC");
    context_.reset(EVP_MAC_CTX_new(mac));
    EVP_MAC_free(mac);
    std::string digest = "SHA256";
    const std::array parameters = {OSSL_PARAM_construct_utf8_string(
                                       OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
                                   OSSL_PARAM_construct_end()};
    DQ_CHECK(context_ && EVP_MAC_init(context_.get(), BytesOf(key), key.size(),
                                      parameters.data()) == 1,
             "OpenSSL has SHA-256");
  }

  // The result is valid until the next call.
  std::string_view HexOf(std::string_view message) {
    constexpr std::string_view kHexDigits = "0123456789abcdef";
    EVP_MAC_CTX* context = context_.get();
    std::array<unsigned char, kKeyedHashDigits / 2> hash{};
    size_t size = 0;
    // Without a key, EVP_MAC_init starts over with the one that it has.
    DQ_CHECK(
        EVP_MAC_init(context, nullptr, 0, nullptr) == 1 &&
            EVP_MAC_update(context, BytesOf(message), message.size()) == 1 &&
            EVP_MAC_final(context, hash.data(), &size, hash.size()) == 1,
        "hashing bytes in memory succeeds");
    for (size_t i = 0; i < hash.size(); ++i) {
      hex_[2 * i] = kHexDigits[hash[i] >> 4];
      hex_[2 * i + 1] = kHexDigits[hash[i] & 0xF];
    }
    return {hex_.data(), hex_.size()};
  }

 private:
  static const unsigned char* BytesOf(std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  }

  std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)> context_{
      nullptr, EVP_MAC_CTX_free};
  std::array<char, kKeyedHashDigits> hex_{};
};

}  // namespace

void AppendKeyedHashes(std::string_view key, const FieldType& type,
                       const Column& values, Column& out) {
  DQ_CHECK(!key.empty(), "a subscription with hashed fields has a key");
  HmacSha256 hmac(key);
  std::string spelling;
  for (size_t record = 0; record < values.size(); ++record) {
    if (values.is_null(record)) {
      Internals::AddNulls(out, 1);
      continue;
    }
    spelling.clear();
    FormatValue(type, values.at(record), spelling);
    Internals::Add(out, hmac.HexOf(spelling));
  }
}

}  // namespace deltaq
