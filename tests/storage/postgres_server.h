#pragma once

#include <cstdio>
#include <string>
#include <vector>

namespace deltaq::storage {

// A PostgreSQL from Debian's package, with its socket in a folder of its own.
// It ends with the process, however that ends. Failures throw.
class PostgresServer {
 public:
  // Started by the first call.
  static PostgresServer& Shared();
  ~PostgresServer();

  // The URL of a new, empty database.
  std::string NewDatabase();
  void Restart();
  int pid() const;

 private:
  PostgresServer();
  void Start();
  void Stop();
  std::string UrlOf(const std::string& database) const;

  std::string folder_ = "/tmp/deltaq-postgres-XXXXXX";
  FILE* process_ = nullptr;
  int databases_ = 0;
};

// Runs SQL in a session of its own, and returns its first column, of type text.
std::vector<std::string> RunSql(const std::string& url, const std::string& sql);

// Runs SQL until it returns a row.
void AwaitRow(const std::string& url, const std::string& sql);

}  // namespace deltaq::storage
