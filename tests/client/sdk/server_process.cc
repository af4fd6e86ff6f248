#include "tests/client/sdk/server_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <vector>

namespace deltaq {

ServerProcess::ServerProcess(const std::string& config)
    : folder_(std::filesystem::temp_directory_path() / "deltaq-sdk-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) {
    throw std::runtime_error("cannot create " + folder_);
  }
  std::ofstream(folder_ + "/deltaqd.toml") << "data = \"data\"\n" << config;
  Start();
}

ServerProcess::~ServerProcess() {
  Kill();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void ServerProcess::Start() {
  std::string config = folder_ + "/deltaqd.toml";
  const std::string log = folder_ + "/log";
  std::vector<std::string> words = {DELTAQD,      "--config", config,
                                    "--listen",   address_,   "--http",
                                    "127.0.0.1:0"};
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) {
    arguments[i] = words[i].data();
  }
  int output[2];
  if (pipe2(output, O_CLOEXEC) != 0) {
    throw std::runtime_error("cannot create a pipe");
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_APPEND, 0600);
  posix_spawn(&pid_, DELTAQD, &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  close(output[1]);

  std::string ready;
  for (char next = 0; read(output[0], &next, 1) == 1 && next != '\n';) {
    ready += next;
  }
  close(output[0]);
  const size_t start = ready.find("127.0.0.1:");
  if (start == std::string::npos) {
    std::string problem;
    std::getline(std::ifstream(log), problem, '\0');
    throw std::runtime_error("deltaqd did not start: " + problem);
  }
  address_ = ready.substr(start, ready.find(' ', start) - start);
}

void ServerProcess::Kill() {
  if (pid_ != 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    pid_ = 0;
  }
}

void ServerProcess::Pause() const {
  kill(pid_, SIGSTOP);
  waitpid(pid_, nullptr, WUNTRACED);
}

void ServerProcess::Resume() const { kill(pid_, SIGCONT); }

}  // namespace deltaq
