#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/duration.h"
#include "base/try.h"
#include "client/extract/file_copy.h"
#include "client/extract/run.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

constexpr size_t kKeptErrorBytes = 500;

std::vector<std::string> CommandEnvironment(Run& run) {
  const bool bounded = run.window() && !run.snapshot();
  const std::map<std::string, std::string> ours = {
      {"DELTAQ_SOURCE", run.job().source},
      {"DELTAQ_JOB", run.job().name},
      {"DELTAQ_RUN", run.snapshot()                         ? "snapshot"
                     : bounded && run.window()->first_run() ? "first"
                                                            : "delta"},
      {"DELTAQ_AFTER", bounded ? run.window()->after().value_or("") : ""},
      {"DELTAQ_THROUGH", bounded ? run.window()->through().value_or("") : ""}};
  std::vector<std::string> variables;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string variable = *each;
    if (!ours.contains(variable.substr(0, variable.find('=')))) {
      variables.push_back(variable);
    }
  }
  for (const auto& [name, value] : ours) {
    variables.push_back(fmt::format("{}={}", name, value));
  }
  return variables;
}

std::vector<char*> NullTerminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(),
                         [](std::string& word) { return word.data(); });
  return pointers;
}

// A running command. The destructor kills it.
class Child {
 public:
  explicit Child(const Job& job)
      : job_(job), deadline_(absl::Now() + job.timeout) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    if (pid_ != 0) {
      kill(pid_, SIGKILL);
      waitpid(pid_, nullptr, 0);
    }
    for (const pollfd& stream : streams_) {
      close(stream.fd);
    }
  }

  absl::Status Start(std::vector<std::string> environment) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    std::vector<int> write_ends;
    const absl::Cleanup cleanup = [&] {
      std::ranges::for_each(write_ends, close);
      posix_spawnattr_destroy(&attributes);
      posix_spawn_file_actions_destroy(&actions);
    };
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      std::array<int, 2> ends{};
      if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        return files::SystemError("cannot make a pipe");
      }
      streams_[stream - STDOUT_FILENO].fd = ends[0];
      write_ends.push_back(ends[1]);
      posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
    }
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
                                     O_RDONLY, 0);
    if (!job_.folder.empty()) {
      posix_spawn_file_actions_addchdir_np(&actions, job_.folder.c_str());
    }
    // The command must not inherit the signals that we block or ignore.
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    std::vector<std::string> words = job_.command;
    pid_t started = 0;
    errno = posix_spawnp(&started, words[0].c_str(), &actions, &attributes,
                         NullTerminated(words).data(),
                         NullTerminated(environment).data());
    if (errno != 0) {
      return files::SystemError("cannot run " + words[0]);
    }
    pid_ = started;
    return absl::OkStatus();
  }

  // Waits for the command to succeed, and returns its standard output.
  absl::StatusOr<files::InputFile> Finish() {
    DQ_ASSIGN(files::InputFile output,
              files::InputFile::Temporary("the output of " + job_.command[0]));
    int status = 0;
    // Poll skips the streams that have ended.
    while (streams_open() || waitpid(pid_, &status, WNOHANG) != pid_) {
      if (absl::Now() > deadline_) {
        return Failure("did not end within its timeout of " +
                       DurationToString(job_.timeout));
      }
      if (poll(streams_.data(), streams_.size(), streams_open() ? 100 : 2) >
          0) {
        DQ_TRY(output.Append(Drain(streams_[0])));
        NoteErrors(Drain(streams_[1]));
      }
    }
    pid_ = 0;
    if (WIFSIGNALED(status)) {
      return Failure(fmt::format("was ended by signal {}", WTERMSIG(status)));
    }
    if (WEXITSTATUS(status) != 0) {
      return Failure(fmt::format("exited with status {}", WEXITSTATUS(status)));
    }
    return output;
  }

  // Returns the last bytes of its standard error.
  std::string errors() const {
    return std::string(absl::StripAsciiWhitespace(errors_));
  }

 private:
  bool streams_open() const {
    return streams_[0].fd >= 0 || streams_[1].fd >= 0;
  }

  // Reads what the stream has ready. The result is valid until the next call.
  std::string_view Drain(pollfd& stream) {
    if (stream.revents == 0) {
      return {};
    }
    const ssize_t count = read(stream.fd, chunk_.data(), chunk_.size());
    if (count == 0) {
      close(std::exchange(stream.fd, -1));
    }
    return std::string_view(chunk_).substr(0, std::max<ssize_t>(count, 0));
  }

  void NoteErrors(std::string_view more) {
    errors_ += more;
    errors_.erase(0,
                  errors_.size() - std::min(errors_.size(), kKeptErrorBytes));
  }

  absl::Status Failure(std::string_view what) const {
    return Error(Reason::kExtractorFailed,
                 fmt::format("{} {}{}{}", job_.command[0], what,
                             errors().empty() ? "" : ": ", errors()));
  }

  const Job& job_;
  const absl::Time deadline_;
  pid_t pid_ = 0;
  // Its standard output and error.
  std::array<pollfd, 2> streams_ = {{{-1, POLLIN}, {-1, POLLIN}}};
  std::string chunk_ = std::string(64 << 10, '\0');
  std::string errors_;
};

}  // namespace

absl::Status RunCommand(Run& run) {
  const absl::Time now = absl::Now();
  DQ_TRY(run.OpenWindow({now, now}));
  Child child(run.job());
  DQ_TRY(child.Start(CommandEnvironment(run)));
  DQ_ASSIGN(files::InputFile output, child.Finish());
  if (!child.errors().empty()) {
    run.context().options.on_notice(
        fmt::format("{}: {}", run.job().command[0], child.errors()));
  }
  return CopyFile(run, std::move(output), [] { return ""; });
}

}  // namespace deltaq::extract
