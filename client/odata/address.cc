#include "client/odata/address.h"

#include <curl/curl.h>
#include <xxhash.h>

#include <memory>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::odata {
namespace {

constexpr std::string_view kScheme = "odata:";

// Percent-encodes the bytes that a request line cannot hold. A # is one of
// them, so that it cannot cut a filter short.
std::string EncodeUnsafeBytes(std::string_view url) {
  std::string encoded;
  for (const char c : url) {
    if (absl::ascii_isgraph(c) && c != '#') {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

class ParsedUrl {
 public:
  // A relative URL is resolved against the one that was set before.
  bool Set(std::string_view url) {
    return curl_url_set(url_.get(), CURLUPART_URL,
                        EncodeUnsafeBytes(url).c_str(), 0) == CURLUE_OK;
  }

  // Returns an empty string if the URL has no such part.
  std::string Part(CURLUPart part, unsigned flags = 0) const {
    char* text = nullptr;
    curl_url_get(url_.get(), part, &text, flags);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return text == nullptr ? "" : text;
  }

  std::string Origin() const {
    const std::string port = Part(CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
    return fmt::format("{}://{}{}{}", Part(CURLUPART_SCHEME),
                       absl::AsciiStrToLower(Part(CURLUPART_HOST)),
                       port.empty() ? "" : ":", port);
  }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url_{curl_url(),
                                                           curl_url_cleanup};
};

std::string WithQuery(const std::string& path, const std::string& query) {
  return query.empty() ? path : path + "?" + query;
}

std::vector<std::string> ParametersOf(const std::string& query) {
  return absl::StrSplit(query, '&', absl::SkipEmpty());
}

// Returns the name of a system query option, such as "filter" for $filter, or
// an empty string for any other parameter.
std::string_view OptionOf(std::string_view parameter) {
  const bool is_option =
      text::Consume(parameter, "$") || text::Consume(parameter, "%24") ||
      text::Consume(parameter, "!") || text::Consume(parameter, "%21");
  return is_option ? parameter.substr(0, parameter.find('=')) : "";
}

absl::Status ReadQuery(Address& address) {
  for (const std::string& parameter : ParametersOf(address.query)) {
    const std::string_view option = OptionOf(parameter);
    if (!option.empty() && option != "filter") {
      return Error(Reason::kInvalidArgument,
                   fmt::format("the URL has the query option {}, but only "
                               "$filter is allowed",
                               text::Excerpt(option)));
    }
    if (std::string_view value = parameter;
        text::Consume(value, "sap-client=")) {
      if (!text::AllDigits(value)) {
        return Error(Reason::kInvalidArgument,
                     "the URL's sap-client must be a number such as 100");
      }
      address.sap_client = value;
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool IsUrl(std::string_view url) { return url.starts_with(kScheme); }

std::string RemovePassword(std::string_view url) {
  const size_t slashes = url.find("://");
  if (slashes == std::string_view::npos) {
    return std::string(url);
  }
  // A password may hold a slash or an @ that its user has not encoded. Only a
  // query has an @ of its own, and that comes after the path has begun.
  const size_t colon = url.find(':', slashes + 1);
  const size_t path = url.find('/', slashes + 3);
  const size_t at = url.substr(0, url.find('?', path)).rfind('@');
  if (at == std::string_view::npos || colon > at) {
    return std::string(url);
  }
  return std::string(url).erase(colon, at - colon);
}

absl::StatusOr<Address> Address::Parse(std::string_view url) {
  if (RemovePassword(url) != url) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("an OData URL must not hold a password. {}",
                             kWherePasswordBelongs));
  }
  ParsedUrl parsed;
  const bool is_http =
      text::Consume(url, kScheme) &&
      (url.starts_with("https://") || url.starts_with("http://")) &&
      parsed.Set(url);
  const std::string path = parsed.Part(CURLUPART_PATH);
  const size_t name = path.rfind('/') + 1;
  Address address{.user = parsed.Part(CURLUPART_USER, CURLU_URLDECODE),
                  .origin = parsed.Origin(),
                  .root = path.substr(0, name),
                  .set = path.substr(name),
                  .query = parsed.Part(CURLUPART_QUERY)};
  if (!is_http || address.set.empty() || address.set.starts_with('$')) {
    return Error(Reason::kInvalidArgument,
                 "an OData URL names an entity set, as in "
                 "odata:https://USER@HOST/sap/opu/odata/sap/SERVICE/EntityOfX");
  }
  DQ_TRY(ReadQuery(address));
  return address;
}

std::string Address::SetTarget() const { return WithQuery(root + set, query); }

std::string Address::TargetOf(std::string_view resource) const {
  std::vector<std::string> parameters = ParametersOf(query);
  std::erase_if(parameters, [](const std::string& parameter) {
    return !OptionOf(parameter).empty();
  });
  return WithQuery(root + std::string(resource),
                   fmt::to_string(fmt::join(parameters, "&")));
}

absl::StatusOr<std::string> Address::Resolve(std::string_view base,
                                             std::string_view link) const {
  ParsedUrl parsed;
  if (link.empty() || !parsed.Set(origin + std::string(base)) ||
      !parsed.Set(link)) {
    return Error(Reason::kExtractorFailed,
                 "the service has sent a link that is not a URL");
  }
  if (parsed.Origin() != origin) {
    return Error(
        Reason::kExtractorFailed,
        fmt::format("the service points to {}, and credentials are sent only "
                    "to {}. Name that address in the URL, or have the proxy "
                    "pass the Host header on",
                    text::Excerpt(parsed.Origin()), origin));
  }
  return WithQuery(parsed.Part(CURLUPART_PATH), parsed.Part(CURLUPART_QUERY));
}

std::string Address::Hash() const {
  const std::string all = fmt::format("{}\n{}{}", user, origin, SetTarget());
  return fmt::format("{:016x}", XXH3_64bits(all.data(), all.size()));
}

}  // namespace deltaq::odata
