#include <filesystem>

#include "base/descriptors.h"
#include "base/try.h"
#include "fmt/format.h"
#include "server/service/handlers.h"

namespace deltaq::server {

// The first DataSource of a source system creates that system.
absl::StatusOr<v1::ApplySourceResponse> ApplySource(
    const Backend& backend, const v1::ApplySourceRequest& request) {
  DQ_ASSIGN(const auto engine, backend.systems->FindOrCreate(request.system()));
  return engine->ApplySource(request);
}

absl::StatusOr<v1::BackupResponse> Backup(const Backend& backend,
                                          const v1::BackupRequest& request) {
  if (!std::filesystem::path(request.directory()).is_absolute() ||
      request.directory().find('\0') != std::string::npos) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("a backup needs an absolute path on the server, "
                             "not \"{}\"",
                             request.directory()));
  }
  DQ_TRY(backend.backup(request.directory()));
  return v1::BackupResponse();
}

absl::Status CheckReady(const Backend& backend) {
  if (backend.store->space().level == storage::Space::Level::kFull) {
    return Error(Reason::kDiskFull,
                 "the disk is full, so pushes are refused; loads and purges go "
                 "on, and make room");
  }
  DQ_TRY(backend.systems->readiness());
  return CheckSpareDescriptors();
}

absl::StatusOr<v1::AddDatabaseResponse> AddDatabase(
    const Backend& backend, const v1::AddDatabaseRequest& request) {
  DQ_ASSIGN(const bool added,
            backend.systems->AddDatabase(request.name(), request.url()));
  v1::AddDatabaseResponse response;
  response.set_added(added);
  return response;
}

absl::StatusOr<v1::MoveSystemResponse> MoveSystem(
    const Backend& backend, const v1::MoveSystemRequest& request) {
  return backend.systems->Move(request.system(), request.database());
}

absl::StatusOr<v1::DescribeServerResponse> DescribeServer(
    const Backend& backend, const v1::DescribeServerRequest&) {
  v1::DescribeServerResponse response;
  response.set_version(backend.version);
  response.set_store(backend.store_kind);
  response.set_not_ready(std::string(MessageOf(CheckReady(backend))));
  for (const Systems::Server& server : backend.systems->servers()) {
    auto& entry = *response.add_servers();
    entry.set_address(server.address);
    entry.mutable_systems()->Add(server.systems.begin(), server.systems.end());
  }
  for (const Systems::DatabaseStatus& database : backend.systems->databases()) {
    auto& entry = *response.add_databases();
    entry.set_name(database.name);
    entry.mutable_systems()->Add(database.systems.begin(),
                                 database.systems.end());
    entry.set_trouble(std::string(MessageOf(database.trouble)));
  }
  const storage::Space space = backend.store->space();
  if (space.used_bytes) {
    response.set_used_bytes(*space.used_bytes);
  }
  if (space.free_bytes) {
    response.set_free_bytes(*space.free_bytes);
  }
  response.set_full(space.level == storage::Space::Level::kFull);
  return response;
}

}  // namespace deltaq::server
