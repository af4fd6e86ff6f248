#include "server/daemon/log.h"

#include <iterator>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "nlohmann/json.hpp"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

std::string WithoutControls(std::string_view text) {
  std::string escaped;
  for (const unsigned char byte : text) {
    if (absl::ascii_iscntrl(byte)) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped.push_back(static_cast<char>(byte));
    }
  }
  return escaped;
}

std::string AsJsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                   nlohmann::json::error_handler_t::replace);
}

class LineFormatter : public spdlog::formatter {
 public:
  explicit LineFormatter(bool json) : json_(json) {}

  void format(const spdlog::details::log_msg& entry,
              spdlog::memory_buf_t& line) override {
    const std::string time =
        absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(entry.time),
                         absl::UTCTimeZone());
    const auto level = spdlog::level::to_string_view(entry.level);
    const std::string_view message(entry.payload.data(), entry.payload.size());
    if (json_) {
      fmt::format_to(std::back_inserter(line),
                     R"({{"time":"{}","level":"{}","message":{}}})"
                     "\n",
                     time, level, AsJsonString(message));
    } else {
      fmt::format_to(std::back_inserter(line), "{} {} {}\n", time, level,
                     WithoutControls(message));
    }
  }

  std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<LineFormatter>(json_);
  }

 private:
  bool json_;
};

}  // namespace

void StartLog(std::string_view format, const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("deltaqd"));
  spdlog::set_formatter(std::make_unique<LineFormatter>(format == "json"));
  spdlog::set_level(spdlog::level::from_str(level));
}

}  // namespace deltaq::server
