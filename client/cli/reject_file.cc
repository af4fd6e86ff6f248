#include "client/cli/reject_file.h"

#include "base/try.h"
#include "client/cli/command.h"
#include "fmt/format.h"

namespace deltaq::cli {

absl::Status RejectFile::Open() {
  namespace fs = std::filesystem;
  std::error_code missing;
  const fs::file_status status = fs::symlink_status(path_, missing);
  if (path_ == "-" || fs::path(path_).filename().empty() ||
      (fs::exists(status) && !fs::is_regular_file(status))) {
    return UsageError(fmt::format(
        "--reject needs the name of a regular file, not \"{}\"", path_));
  }
  if (fs::exists(status)) {
    DQ_ASSIGN(files::InputFile file, files::InputFile::Open(path_));
    if (file.size() != 0) {
      earlier_ = std::move(file);
    }
  }
  return absl::OkStatus();
}

void RejectFile::Begin() {
  draft_.reset();
  written_ = 0;
}

absl::Status RejectFile::Write(std::string_view data) {
  const uint64_t offset = std::exchange(written_, written_ + data.size());
  if (earlier_) {
    std::string present;
    DQ_TRY(earlier_->Read(offset, data.size(), present));
    return present == data ? absl::OkStatus() : HoldsOtherRows();
  }
  if (!draft_ && !data.empty()) {
    DQ_TRY(draft_.emplace(std::filesystem::absolute(path_)).Create());
  }
  return draft_ ? draft_->Write(data) : absl::OkStatus();
}

absl::Status RejectFile::Publish() {
  if (earlier_) {
    return written_ == earlier_->size() ? absl::OkStatus() : HoldsOtherRows();
  }
  if (!draft_) {
    return absl::OkStatus();
  }
  published_ = true;
  return draft_->Publish();
}

void RejectFile::Withdraw() {
  if (std::exchange(published_, false)) {
    std::error_code ignored;
    std::filesystem::remove(path_, ignored);
  }
}

absl::Status RejectFile::HoldsOtherRows() const {
  return Error(Reason::kInvalidArgument,
               fmt::format("{} exists, and may hold rows that an earlier push "
                           "rejected; push those and remove it, or name "
                           "another file for --reject",
                           path_));
}

}  // namespace deltaq::cli
