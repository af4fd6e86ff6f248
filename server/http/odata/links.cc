#include "server/http/odata/links.h"

#include <vector>

#include "absl/strings/escaping.h"
#include "absl/time/time.h"
#include "base/hex.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::server::odata {
namespace {

constexpr int64_t kMicrosPerSecond = 1'000'000;
constexpr const char* kTokenTime = "D%E4Y%m%d%H%M%S";

}  // namespace

std::string DeltaTokenOf(uint64_t request) {
  const auto micros = static_cast<int64_t>(request);
  return fmt::format("{}_{:06}000",
                     absl::FormatTime(kTokenTime, absl::FromUnixMicros(micros),
                                      absl::UTCTimeZone()),
                     micros % kMicrosPerSecond);
}

std::optional<uint64_t> RequestOfDeltaToken(std::string_view token) {
  text::Consume(token, "'");
  text::ConsumeLast(token, "'");
  const std::vector<std::string_view> parts = text::SplitAt(token, '_');
  absl::Time second;
  if (parts.size() != 2 || token.size() != DeltaTokenOf(0).size() ||
      !absl::ParseTime(kTokenTime, std::string(parts[0]), &second, nullptr)) {
    return std::nullopt;
  }
  const uint64_t request =
      static_cast<uint64_t>(absl::ToUnixMicros(second)) +
      text::ToInteger<uint64_t>(parts[1]).value_or(0) / 1000;
  return DeltaTokenOf(request) == token ? std::optional(request) : std::nullopt;
}

std::optional<PageStart> PageStart::Parse(std::string_view text) {
  const std::vector<std::string_view> parts = text::SplitAt(text, '_');
  if (parts.size() != 4 && parts.size() != 5) {
    return std::nullopt;
  }
  const auto number = [&](size_t part) {
    return text::ToInteger<uint64_t>(parts[part]).value_or(0);
  };
  // A cursor that is not hex fails the comparison below.
  PageStart start = {parts[0] == "D", number(1), number(2), number(3),
                     DecodeHex(parts.size() == 5 ? parts[4] : "").value_or("")};
  return start.page_size != 0 && start.ToString() == text
             ? std::optional(std::move(start))
             : std::nullopt;
}

std::string PageStart::ToString() const {
  return fmt::format("{}_{}_{}_{}_{}", is_tracked ? 'D' : 'F', request,
                     page_size, offset, absl::BytesToHexString(cursor));
}

}  // namespace deltaq::server::odata
