#include "client/cli/terminal.h"

#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/utf8.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

std::atomic<bool> bar_is_drawn = false;
sem_t stop_signalled;
std::atomic<int> caught_signal = 0;

void WriteError(std::string_view text) {
  WriteAll(STDERR_FILENO, text, "standard error").IgnoreError();
}

void WipeBar() {
  if (bar_is_drawn.exchange(false)) {
    WriteError("\r\x1b[K");
  }
}

// Calls `visit` with the bytes of each character and its width on a terminal,
// which is nullopt for a control character or a byte that is not UTF-8.
template <typename Visit>
void ForEachCharacter(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const auto character = utf8::FirstCharacter(text);
    const size_t size = character ? character->size : 1;
    visit(text.substr(0, size),
          character ? utf8::DisplayWidth(character->code_point) : std::nullopt);
    text.remove_prefix(size);
  }
}

void AppendEscaped(char byte, std::string& out) {
  constexpr std::string_view kControls = "\n\r\t";
  constexpr std::string_view kLetters = "nrt";
  const size_t known = kControls.find(byte);
  out += known == std::string_view::npos
             ? fmt::format("\\x{:02x}", static_cast<unsigned char>(byte))
             : fmt::format("\\{}", kLetters[known]);
}

}  // namespace

absl::Status Print(std::string_view data) {
  WipeBar();
  return WriteAll(STDOUT_FILENO, data, "standard output");
}

absl::Status WriteAll(int descriptor, std::string_view data,
                      std::string_view name) {
  while (!data.empty()) {
    const ssize_t written = write(descriptor, data.data(), data.size());
    if (written < 0 && errno != EINTR) {
      return absl::DataLossError(
          fmt::format("cannot write {}: {}", name, std::strerror(errno)));
    }
    data.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return absl::OkStatus();
}

void Say(std::string_view message) {
  WipeBar();
  WriteError(Printable(message) + "\n");
}

void Warn(std::string_view message) {
  Say(fmt::format("deltaq: warning: {}", message));
}

std::string Printable(std::string_view text) {
  std::string out;
  ForEachCharacter(text,
                   [&](std::string_view bytes, std::optional<size_t> width) {
                     if (width) {
                       out += bytes;
                       return;
                     }
                     for (const char byte : bytes) {
                       AppendEscaped(byte, out);
                     }
                   });
  return out;
}

size_t Width(std::string_view text) {
  size_t total = 0;
  ForEachCharacter(
      text, [&](std::string_view /*bytes*/, std::optional<size_t> width) {
        total += width.value_or(0);
      });
  return total;
}

std::string Count(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", Grouped(count), noun, count == 1 ? "" : "s");
}

std::string Grouped(uint64_t count) {
  return fmt::format("{}", fmt::group_digits(count));
}

std::string Abbreviated(std::string_view value) {
  constexpr size_t kLongestShownBytes = size_t{2} << 20;
  constexpr size_t kBeginningBytes = 40;
  return value.size() <= kLongestShownBytes
             ? std::string(value)
             : fmt::format("{}… ({})", utf8::Truncate(value, kBeginningBytes),
                           Size(value.size()));
}

std::string Size(uint64_t bytes) {
  if (bytes < 1024) {
    return fmt::format("{} B", bytes);
  }
  const char* prefix = "KMGTPE";
  double size = static_cast<double>(bytes) / 1024;
  for (; size >= 1024; size /= 1024) {
    ++prefix;
  }
  return fmt::format("{:.1f} {}iB", size, *prefix);
}

std::string Age(absl::Duration age) {
  const int64_t seconds = std::max<int64_t>(absl::ToInt64Seconds(age), 0);
  const int64_t minutes = seconds / 60;
  const int64_t hours = minutes / 60;
  if (hours >= 24) {
    return fmt::format("{}d {}h", hours / 24, hours % 24);
  }
  if (hours > 0) {
    return fmt::format("{}h {}m", hours, minutes % 60);
  }
  return minutes > 0 ? fmt::format("{}m {}s", minutes, seconds % 60)
                     : fmt::format("{}s", seconds);
}

Progress::Progress(std::string label, uint64_t total)
    : label_(std::move(label)),
      total_(total),
      next_draw_(isatty(STDERR_FILENO) != 0
                     ? absl::Now() + absl::Milliseconds(300)
                     : absl::InfiniteFuture()) {}

Progress::~Progress() { WipeBar(); }

void Progress::Update(uint64_t done, uint64_t records) {
  if (absl::Now() < next_draw_) {
    return;
  }
  next_draw_ = absl::Now() + absl::Milliseconds(100);
  std::string bar;
  if (total_ > 0) {
    const uint64_t percent = std::min(done, total_) * 100 / total_;
    bar =
        fmt::format(" [{:<20}] {:3}%", std::string(percent / 5, '#'), percent);
  }
  // Without wrapping, so that a narrow terminal still redraws one line.
  WriteError(fmt::format("\r\x1b[?7l{}{} {}\x1b[K\x1b[?7h", Printable(label_),
                         bar, Count(records, "record")));
  bar_is_drawn = true;
}

std::stop_token StopOnSignal() {
  static const std::stop_token token = [] {
    std::stop_source source;
    sem_init(&stop_signalled, 0, 0);
    // A handler may post a semaphore, but not run a stop's callbacks.
    std::thread([source]() mutable {
      while (sem_wait(&stop_signalled) != 0) {
      }
      source.request_stop();
    }).detach();
    struct sigaction action {};
    action.sa_handler = [](int signal) {
      caught_signal = signal;
      sem_post(&stop_signalled);
    };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
    return source.get_token();
  }();
  return token;
}

// The handler has been reset by now, so the signal has its usual effect.
DeferredSignal::DeferredSignal()
    : deadline_(stop_, [] {
        std::thread([] {
          std::this_thread::sleep_for(std::chrono::seconds(5));
          kill(getpid(), caught_signal);
        }).detach();
      }) {}

DeferredSignal::~DeferredSignal() {
  if (caught_signal != 0) {
    kill(getpid(), caught_signal);
  }
}

}  // namespace deltaq::cli
