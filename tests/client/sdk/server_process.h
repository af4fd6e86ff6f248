#pragma once

#include <sys/types.h>

#include <string>

namespace deltaq {

// A real deltaqd that keeps its folder and port across restarts. Failures
// throw.
class ServerProcess {
 public:
  // `config` is TOML.
  explicit ServerProcess(const std::string& config = {});
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess();

  const std::string& address() const { return address_; }

  void Start();
  void Kill();
  void Crash() {
    Kill();
    Start();
  }
  void Pause() const;
  void Resume() const;

 private:
  std::string folder_;
  std::string address_ = "127.0.0.1:0";
  pid_t pid_ = 0;
};

}  // namespace deltaq
