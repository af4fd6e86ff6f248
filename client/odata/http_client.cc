#include "client/odata/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/check.h"
#include "base/try.h"
#include "base/utf8.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::odata {
namespace {

constexpr size_t kLargestBodyMib = 128;
constexpr int kMostRedirects = 5;
constexpr absl::Duration kConnectTimeout = absl::Seconds(30);
constexpr absl::Duration kWaitStep = absl::Milliseconds(100);

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::Status Stopped() {
  return absl::CancelledError("the read of the service was stopped");
}

bool IsRedirect(int64_t status) {
  return status == 301 || status == 302 || status == 303 || status == 307 ||
         status == 308;
}

}  // namespace

// One libcurl handle, which keeps its connection and its cookies.
class HttpClient::Transfer {
 public:
  Transfer(const Settings& settings, const std::stop_token& stop)
      : settings_(settings), stop_(stop) {
    DQ_CHECK(handle_ != nullptr, "libcurl can make a handle");
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_USERAGENT, "deltaq");
    Set(CURLOPT_ERRORBUFFER, error_.data());
    Set(CURLOPT_ACCEPT_ENCODING, "gzip");
    Set(CURLOPT_COOKIEFILE, "");
    Set(CURLOPT_TCP_KEEPALIVE, 1L);
    Set(CURLOPT_CONNECTTIMEOUT_MS, absl::ToInt64Milliseconds(kConnectTimeout));
    Set(CURLOPT_WRITEFUNCTION, &Transfer::OnBytes);
    Set(CURLOPT_WRITEDATA, this);
    Set(CURLOPT_XFERINFOFUNCTION, &Transfer::OnProgress);
    Set(CURLOPT_XFERINFODATA, this);
    Set(CURLOPT_NOPROGRESS, 0L);
    const std::string ca_file = settings.ca_file.empty()
                                    ? Variable("DELTAQ_ODATA_CA_FILE")
                                    : settings.ca_file;
    if (!ca_file.empty()) {
      Set(CURLOPT_CAINFO, ca_file.c_str());
      Set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    SetCredentials();
  }

  absl::StatusOr<Response> Run(const std::string& target,
                               const std::vector<std::string>& headers,
                               absl::Time deadline) {
    std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> list(
        nullptr, curl_slist_free_all);
    for (const std::string& header : headers) {
      list.reset(curl_slist_append(list.release(), header.c_str()));
    }
    Set(CURLOPT_HTTPHEADER, list.get());
    Set(CURLOPT_URL, (url_start_ + target).c_str());
    Set(CURLOPT_TIMEOUT_MS, std::max<int64_t>(1, absl::ToInt64Milliseconds(
                                                     deadline - absl::Now())));
    body_.clear();
    if (const CURLcode code = curl_easy_perform(handle_.get());
        code != CURLE_OK) {
      return Failure(code);
    }
    Response response{.body = std::move(body_),
                      .applied_preferences =
                          absl::AsciiStrToLower(Header("Preference-Applied"))};
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &response.status);
    return response;
  }

  // Returns the last response's headers of that name, joined by commas.
  std::string Header(const char* name) const {
    std::string values;
    curl_header* header = nullptr;
    for (size_t i = 0; curl_easy_header(handle_.get(), name, i, CURLH_HEADER,
                                        -1, &header) == CURLHE_OK;
         ++i) {
      values.append(i == 0 ? "" : ",").append(header->value);
    }
    return values;
  }

  // Returns how long the last response asks us to wait.
  absl::Duration RetryAfter() const {
    curl_off_t seconds = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RETRY_AFTER, &seconds);
    return Header("Retry-After").empty()
               ? absl::Seconds(1)
               : std::max(kWaitStep, absl::Seconds(seconds));
  }

 private:
  template <typename T>
  void Set(CURLoption option, T value) {
    curl_easy_setopt(handle_.get(), option, value);
  }

  void SetCredentials() {
    const Address& address = settings_.address;
    url_start_ = address.origin;
    const std::string password = Variable("DELTAQ_ODATA_PASSWORD");
    if (!password.empty() && !address.user.empty()) {
      Set(CURLOPT_USERNAME, address.user.c_str());
      Set(CURLOPT_PASSWORD, password.c_str());
      return;
    }
    Set(CURLOPT_NETRC, int64_t{CURL_NETRC_OPTIONAL});
    if (const std::string file = Variable("NETRC"); !file.empty()) {
      Set(CURLOPT_NETRC_FILE, file.c_str());
    }
    // libcurl looks a user up in that file only if the URL names it.
    if (!address.user.empty()) {
      const std::unique_ptr<char, decltype(&curl_free)> user(
          curl_easy_escape(handle_.get(), address.user.c_str(), 0), curl_free);
      url_start_.insert(url_start_.find("://") + 3,
                        fmt::format("{}@", user.get()));
    }
  }

  static size_t OnBytes(char* bytes, size_t /*one*/, size_t size, void* self) {
    std::string& body = static_cast<Transfer*>(self)->body_;
    body.append(bytes, size);
    return body.size() > (kLargestBodyMib << 20) ? 0 : size;
  }

  static int OnProgress(void* self, curl_off_t /*download_size*/,
                        curl_off_t /*downloaded*/, curl_off_t /*upload_size*/,
                        curl_off_t /*uploaded*/) {
    return static_cast<Transfer*>(self)->stop_.stop_requested() ? 1 : 0;
  }

  absl::Status Failure(CURLcode code) const {
    if (stop_.stop_requested()) {
      return Stopped();
    }
    const std::string& origin = settings_.address.origin;
    if (body_.size() > (kLargestBodyMib << 20)) {
      return Error(Reason::kLimitExceeded,
                   fmt::format("{} has sent a page of over {} MiB; set a "
                               "smaller page_size",
                               origin, kLargestBodyMib));
    }
    const std::string message = fmt::format(
        "cannot read from {}: {}", origin,
        utf8::ReplaceInvalid(error_[0] != '\0' ? error_.data()
                                               : curl_easy_strerror(code)));
    if (code == CURLE_PEER_FAILED_VERIFICATION ||
        code == CURLE_SSL_CACERT_BADFILE) {
      return Error(Reason::kExtractorFailed,
                   message +
                       ". Name the file of its certificate authority as "
                       "ca_file, or in DELTAQ_ODATA_CA_FILE");
    }
    return Error(Reason::kUnavailable,
                 code == CURLE_OPERATION_TIMEDOUT
                     ? message + ". page_timeout limits the wait for a page"
                     : message);
  }

  const Settings& settings_;
  const std::stop_token& stop_;
  // The origin, with the user if the password comes from a netrc file.
  std::string url_start_;
  std::string body_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{
      curl_easy_init(), curl_easy_cleanup};
};

HttpClient::HttpClient(Settings settings, std::stop_token stop)
    : settings_(std::move(settings)),
      stop_(std::move(stop)),
      transfer_(std::make_unique<Transfer>(settings_, stop_)) {}

HttpClient::~HttpClient() = default;

absl::StatusOr<Response> HttpClient::Get(std::string target,
                                         std::vector<std::string> headers) {
  const Address& address = settings_.address;
  // A link may lack this parameter, and would then reach the default client.
  if (!address.sap_client.empty()) {
    headers.push_back("sap-client: " + address.sap_client);
  }
  const absl::Time deadline = absl::Now() + settings_.page_timeout;
  for (int redirects = 0; redirects <= kMostRedirects;) {
    DQ_ASSIGN(Response response, transfer_->Run(target, headers, deadline));
    const bool is_pending = response.status == 202;
    if (!is_pending && !IsRedirect(response.status)) {
      return response;
    }
    const std::string location = transfer_->Header("Location");
    if (!is_pending || !location.empty()) {
      DQ_ASSIGN(target, address.Resolve(target, location));
    }
    if (!is_pending) {
      ++redirects;
      continue;
    }
    const absl::Time next = absl::Now() + transfer_->RetryAfter();
    if (next >= deadline) {
      return Error(Reason::kUnavailable,
                   fmt::format("{} will not have a page ready within "
                               "page_timeout ({})",
                               address.origin,
                               absl::FormatDuration(settings_.page_timeout)));
    }
    while (absl::Now() < next) {
      if (stop_.stop_requested()) {
        return Stopped();
      }
      absl::SleepFor(kWaitStep);
    }
  }
  return Error(Reason::kExtractorFailed,
               fmt::format("{} redirects more than {} times", address.origin,
                           kMostRedirects));
}

}  // namespace deltaq::odata
