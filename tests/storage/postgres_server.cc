#include "tests/storage/postgres_server.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <stdexcept>
#include <thread>

#include "storage/postgres/store_session.h"

namespace deltaq::storage {
namespace {

// PostgreSQL refuses to run as root.
std::string PostgresCommand(const std::string& command) {
  return fmt::format(
      "cd / && exec setpriv --pdeathsig QUIT {} "
      "$(ls -dv /usr/lib/postgresql/*/bin | tail -n 1)/{}",
      geteuid() == 0 ? "--reuid postgres --regid postgres --clear-groups" : "",
      command);
}

void AwaitPostgres(const std::string& what, const std::function<bool()>& done) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("timed out waiting for " + what);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace

PostgresServer& PostgresServer::Shared() {
  static PostgresServer server;
  return server;
}

PostgresServer::PostgresServer() {
  // initdb makes the folder anew, as the user who needs it.
  std::filesystem::remove(mkdtemp(folder_.data()));
  const std::string initdb = PostgresCommand(
      "initdb --username=postgres --auth=trust --no-sync --locale=C " +
      folder_ + " >/dev/null");
  if (std::system(initdb.c_str()) != 0) {
    throw std::runtime_error("failed: " + initdb);
  }
  Start();
}

PostgresServer::~PostgresServer() {
  Stop();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string PostgresServer::NewDatabase() {
  const std::string name = fmt::format("test_{}", ++databases_);
  RunSql(UrlOf("postgres"), "CREATE DATABASE " + name);
  return UrlOf(name);
}

void PostgresServer::Restart() {
  Stop();
  Start();
}

int PostgresServer::pid() const {
  int pid = 0;
  std::ifstream(folder_ + "/postmaster.pid") >> pid;
  return pid;
}

void PostgresServer::Start() {
  const std::string command = PostgresCommand(fmt::format(
      "postgres -D {0} -k {0} -h '' -p 5432 -c fsync=off 2>/dev/null",
      folder_));
  process_ = popen(command.c_str(), "w");
  AwaitPostgres(command, [&] {
    return postgres::StoreSession::Open(UrlOf("postgres"), nullptr).ok();
  });
}

void PostgresServer::Stop() {
  if (const int postmaster = pid(); postmaster > 0) {
    kill(postmaster, SIGINT);
  }
  pclose(process_);
}

std::string PostgresServer::UrlOf(const std::string& database) const {
  return fmt::format("postgresql:///{}?user=postgres&port=5432&host={}",
                     database, folder_);
}

std::vector<std::string> RunSql(const std::string& url,
                                const std::string& sql) {
  const auto forever = [](const auto&) { return true; };
  const auto session = postgres::StoreSession::Open(url, forever).value();
  return postgres::FirstColumn(session->Query({sql}).value());
}

void AwaitRow(const std::string& url, const std::string& sql) {
  AwaitPostgres(sql, [&] { return !RunSql(url, sql).empty(); });
}

}  // namespace deltaq::storage
