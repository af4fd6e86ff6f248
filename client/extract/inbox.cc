#include "client/extract/inbox.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/try.h"
#include "base/utf8.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

namespace fs = std::filesystem;

// Returns nullopt unless `path` is a regular file.
std::optional<InboxFile> StatFile(const fs::path& path, std::string name) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  return InboxFile{path, std::move(name), static_cast<uint64_t>(status.st_size),
                   absl::TimeFromTimespec(status.st_mtim),
                   absl::TimeFromTimespec(status.st_ctim)};
}

// Whether this is the name of a file that is still being written, or of one of
// Excel's lock files.
bool IsTemporaryName(const fs::path& path) {
  return path.filename().native().starts_with("~$") ||
         text::IsOneOf(path.extension().native(),
                       {".part", ".filepart", ".tmp", ".crdownload"});
}

// Linux refuses a read lease on a file that is open for writing. Other
// refusals, as for another user's file, tell nothing.
bool IsOpenForWriting(const fs::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) {
    return false;
  }
  const absl::Cleanup closer = [file] { close(file); };
  // Network file systems refuse leases for reasons of their own.
  struct statfs system {};
  fstatfs(file, &system);
  const auto type = static_cast<uint32_t>(system.f_type);
  if (type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC ||
      type == SMB2_SUPER_MAGIC) {
    return false;
  }
  // A writer that breaks the lease would otherwise end us with SIGIO.
  fcntl(file, F_SETSIG, SIGURG);
  return fcntl(file, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
}

absl::StatusOr<std::vector<std::string>> Glob(const fs::path& folder,
                                              const fs::path& pattern) {
  const fs::path whole =
      absl::StrReplaceAll(
          folder.native(),
          {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}}) /
      pattern;
  glob_t found{};
  const absl::Cleanup freer = [&] { globfree(&found); };
  const auto is_fatal = [](const char*, int error) {
    return error == ENOENT || error == ENOTDIR ? 0 : 1;
  };
  const int result = glob(whole.c_str(), GLOB_NOSORT, is_fatal, &found);
  if (result != 0 && result != GLOB_NOMATCH) {
    return files::SystemError("cannot list " + (folder / pattern).native());
  }
  return std::vector<std::string>(found.gl_pathv,
                                  found.gl_pathv + found.gl_pathc);
}

std::string LedgerName(const fs::path& path, const fs::path& root) {
  const std::string name = path.lexically_relative(root);
  return utf8::IsValid(name) ? name : absl::CHexEscape(name);
}

}  // namespace

absl::StatusOr<std::vector<InboxFile>> Inbox::List() {
  std::error_code ignored;
  const fs::path folder = job_->folder.empty() ? "." : job_->folder;
  fs::path pattern = job_->from;
  if (fs::is_directory(folder / pattern, ignored)) {
    pattern /= "*";
  }
  const size_t wildcard = pattern.native().find_first_of("*?[");
  const fs::path fixed = folder / pattern.native().substr(0, wildcard);
  const fs::path root = fixed.parent_path();
  // A single file is gone once it has been moved to done_dir.
  const fs::path& needed =
      wildcard == std::string::npos && job_->done_dir.empty() ? fixed : root;
  if (access(needed.c_str(), R_OK) != 0) {
    return files::SystemError("cannot read " +
                              needed.lexically_normal().native());
  }
  DQ_ASSIGN(const std::vector<std::string> paths, Glob(folder, pattern));
  std::vector<InboxFile> found;
  for (const fs::path path : paths) {
    const bool in_done_dir =
        !job_->done_dir.empty() &&
        fs::equivalent(path.parent_path(), folder / job_->done_dir, ignored);
    const auto file = StatFile(path.native().starts_with("./")
                                   ? fs::path(path.native().substr(2))
                                   : path,
                               LedgerName(path, root));
    if (file && !in_done_dir &&
        (wildcard == std::string::npos || !IsTemporaryName(path))) {
      found.push_back(*file);
    }
  }
  listed_ = absl::Now();
  std::ranges::sort(found, {}, [](const InboxFile& file) {
    return std::tie(file.modified, file.name);
  });
  decltype(entries_) still_there;
  for (const InboxFile& file : found) {
    still_there.insert(entries_.extract(file.path));
  }
  entries_ = std::move(still_there);
  return found;
}

bool Inbox::IsComplete(const InboxFile& file) const {
  // Another machine's clock may be ahead of ours.
  absl::SleepFor(std::min(file.modified, listed_) + job_->settle - absl::Now());
  return !IsOpenForWriting(file.path) && StatFile(file.path, file.name) == file;
}

absl::StatusOr<std::string> Inbox::EntryOf(const InboxFile& file) {
  auto& [seen, entry] = entries_[file.path];
  if (seen != file) {
    DQ_ASSIGN(const files::InputFile content,
              files::InputFile::Open(file.path));
    DQ_ASSIGN(entry, LedgerEntry(file.name, content));
    seen = file;
  }
  return entry;
}

absl::Status Inbox::MoveToDone(const InboxFile& file) const {
  if (job_->done_dir.empty() || StatFile(file.path, file.name) != file) {
    return absl::OkStatus();
  }
  const fs::path folder = job_->folder / job_->done_dir;
  std::error_code error;
  fs::create_directories(folder, error);
  fs::path target = folder / file.path.filename();
  const std::string name = file.path.filename();
  const std::string stem = files::WithoutCompression(name).stem();
  for (int number = 2; fs::exists(target, error); ++number) {
    target =
        folder / fmt::format("{}.{}{}", stem, number, name.substr(stem.size()));
  }
  fs::rename(file.path, target, error);
  if (error == std::errc::cross_device_link &&
      fs::copy_file(file.path, target, error)) {
    fs::remove(file.path, error);
  }
  // Another extractor may have been quicker.
  if (std::error_code gone; error && fs::exists(file.path, gone)) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} is loaded, but cannot be moved to {}: {}",
                             file.name, folder.native(), error.message()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> LedgerEntry(const std::string& name,
                                        const files::InputFile& content) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(
      XXH3_createState(), XXH3_freeState);
  XXH3_128bits_reset(state.get());
  std::string chunk;
  for (uint64_t offset = 0; offset < content.size(); offset += chunk.size()) {
    chunk.clear();
    DQ_TRY(content.Read(offset, 1 << 20, chunk));
    XXH3_128bits_update(state.get(), chunk.data(), chunk.size());
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return fmt::format("{} xxh128:{:016x}{:016x}", name, hash.high64, hash.low64);
}

}  // namespace deltaq::extract
