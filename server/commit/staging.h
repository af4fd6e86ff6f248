#pragma once

#include <memory>
#include <vector>

#include "server/commit/system.h"

namespace deltaq::server {

// Writes outside the group commit, without a sync. Refuses if the disk is full.
absl::Status WriteAside(System& system, const storage::WriteBatch& batch);

// Hands out ids for segments and staged rows, and on its destruction drops, in
// the background, whatever is still unpublished under them.
class Staging {
 public:
  explicit Staging(std::shared_ptr<System> system)
      : system_(std::move(system)) {}
  Staging(Staging&&) = default;
  Staging& operator=(Staging&&) = delete;
  ~Staging();

  StagingId NewId();

  // Frees their space early, for work that has failed and must still wait.
  absl::Status DropUnpublishedSegments();

  absl::Status Write(const storage::WriteBatch& batch) {
    return WriteAside(*system_, batch);
  }

 private:
  std::shared_ptr<System> system_;
  std::vector<StagingId> ids_;
};

}  // namespace deltaq::server
