#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cli/pending_file.h"
#include "files/input_file.h"

namespace deltaq::cli {

// The file that `push --reject` names. An earlier push's file may be the only
// copy of its rows, so it is never replaced: a push can only confirm that it
// would write the very same.
class RejectFile {
 public:
  explicit RejectFile(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }

  // Looks at what lies under the path. It is the first call.
  absl::Status Open();

  // Each try of the push begins the content anew. Publish puts it on disk,
  // unless it is empty.
  void Begin();
  absl::Status Write(std::string_view data);
  absl::Status Publish();

  // Removes what this has published, after a push that stored nothing.
  void Withdraw();

 private:
  absl::Status HoldsOtherRows() const;

  const std::string path_;
  std::optional<files::InputFile> earlier_;
  std::optional<PendingFile> draft_;
  uint64_t written_ = 0;
  bool published_ = false;
};

}  // namespace deltaq::cli
