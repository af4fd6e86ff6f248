#include "storage/rocksdb/health.h"

#include <fmt/format.h>

#include "deltaq/errors.h"

namespace deltaq::storage {

absl::Status DamageError(std::string_view finding) {
  return Error(Reason::kDamaged,
               fmt::format("the store is damaged: {}. Restore a backup, or run "
                           "deltaqd --data DIR --salvage",
                           finding));
}

absl::Status FromFileSystem(const rocksdb::Status& status) {
  if (status.ok()) {
    return absl::OkStatus();
  }
  return Error(status.IsNoSpace() ? Reason::kDiskFull : Reason::kUnavailable,
               status.ToString());
}

absl::Status FromDatabase(const rocksdb::Status& status) {
  if (status.IsCorruption() || status.IsPathNotFound() || status.IsNotFound() ||
      status.IsInvalidArgument() || status.IsNotSupported()) {
    return DamageError(status.ToString());
  }
  return FromFileSystem(status);
}

void Health::Record(const absl::Status& status) {
  if (!status.ok()) {
    std::call_once(once_, [&] {
      failure_ = status;
      failed_ = true;
    });
  }
}

absl::Status Health::status() const {
  return failed_ ? failure_ : absl::OkStatus();
}

}  // namespace deltaq::storage
