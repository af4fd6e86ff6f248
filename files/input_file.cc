#include "files/input_file.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/try.h"
#include "files/file_place.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

constexpr size_t kCopyBytes = 256 << 10;

absl::Status ChangedError(std::string_view name) {
  return Error(Reason::kInvalidRecord,
               fmt::format("{} changed while it was read; try again once it is "
                           "complete",
                           name));
}

}  // namespace

std::filesystem::path WithoutCompression(std::filesystem::path name) {
  if (text::IsOneOf(name.extension().native(), {".gz", ".zst", ".zip"})) {
    name.replace_extension();
  }
  return name;
}

absl::Status SystemError(std::string_view what) {
  return Error(
      Reason::kInvalidArgument,
      fmt::format("{}: {}", what, std::generic_category().message(errno)));
}

absl::StatusOr<InputFile> InputFile::Open(const std::string& path) {
  if (path == "-") {
    return CopyStream("standard input", STDIN_FILENO);
  }
  InputFile input(path, FileHandle(std::fopen(path.c_str(), "rbe")));
  struct stat status {};
  if (!input.file_ || fstat(input.descriptor(), &status) != 0) {
    return SystemError("cannot open " + path);
  }
  if (!S_ISREG(status.st_mode)) {
    return CopyStream(path, input.descriptor());
  }
  input.size_ = status.st_size;
  input.modified_ = absl::TimeFromTimespec(status.st_mtim);
  return input;
}

absl::StatusOr<InputFile> InputFile::CopyStream(std::string name, int stream) {
  DQ_ASSIGN(InputFile copy, Temporary(std::move(name)));
  std::string chunk(kCopyBytes, '\0');
  while (const ssize_t count = read(stream, chunk.data(), chunk.size())) {
    if (count > 0) {
      DQ_TRY(copy.Append(std::string_view(chunk).substr(0, count)));
    } else if (errno != EINTR) {
      return SystemError("cannot read " + copy.name_);
    }
  }
  return copy;
}

absl::StatusOr<InputFile> InputFile::Temporary(std::string name) {
  DQ_ASSIGN(FileHandle file, CreateTemporaryFile(name));
  return InputFile(std::move(name), std::move(file));
}

absl::Status InputFile::Append(std::string_view bytes) {
  // A stream without lines must not fill the disk before it is refused. A JSON
  // array may be one line, so there the end of an object counts too.
  const size_t line_end = bytes.find_last_of("\r\n}");
  open_line_bytes_ = line_end == std::string_view::npos
                         ? open_line_bytes_ + bytes.size()
                         : bytes.size() - line_end - 1;
  if (open_line_bytes_ > 4 * kMaxLineBytes) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("{} has a line longer than {} MiB", name_,
                             kMaxLineBytes >> 20));
  }
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() ||
      std::fflush(file_.get()) != 0) {
    return TemporaryFileError(name_, errno);
  }
  constexpr uint64_t kBytesBetweenChecks = 4 << 20;
  const uint64_t before = std::exchange(size_, size_ + bytes.size());
  return before / kBytesBetweenChecks == size_ / kBytesBetweenChecks
             ? absl::OkStatus()
             : CheckTemporaryReserve(name_);
}

absl::StatusOr<InputFile> InputFile::Decode(const std::string& encoding) const {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("--encoding {} is unknown; `iconv --list` names "
                             "the encodings",
                             text::Excerpt(encoding)));
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  DQ_ASSIGN(InputFile decoded, Temporary(name_));
  std::string raw;
  std::string text(kCopyBytes, '\0');
  uint64_t line = 1;
  // The last round has no input, and flushes a character that was held back.
  for (uint64_t offset = 0, left = 1; left > 0;) {
    raw.clear();
    DQ_TRY(Read(offset, kCopyBytes, raw));
    char* in = raw.data();
    size_t in_left = left = raw.size();
    char* out = text.data();
    size_t out_left = text.size();
    const bool stuck = iconv(opened, raw.empty() ? nullptr : &in, &in_left,
                             &out, &out_left) == static_cast<size_t>(-1) &&
                       in_left == raw.size();
    if (stuck) {
      return ErrorAt(line, fmt::format("this is not {} text; name the right "
                                       "--encoding",
                                       encoding));
    }
    line += std::count(text.data(), out, '\n');
    DQ_TRY(decoded.Append({text.data(), out}));
    offset += raw.size() - in_left;
  }
  DQ_TRY(CheckUnchanged());
  return decoded;
}

absl::Status InputFile::Read(uint64_t offset, size_t count,
                             std::string& out) const {
  count = std::min<uint64_t>(count, size_ - std::min(offset, size_));
  out.resize(out.size() + count);
  while (count > 0) {
    const ssize_t got = pread(descriptor(), out.data() + out.size() - count,
                              count, static_cast<off_t>(offset));
    if (got > 0) {
      offset += got;
      count -= got;
    } else if (got == 0) {
      return ChangedError(name_);
    } else if (errno != EINTR) {
      return SystemError("cannot read " + name_);
    }
  }
  return absl::OkStatus();
}

absl::Status InputFile::CheckUnchanged() const {
  struct stat status {};
  if (modified_ && (fstat(descriptor(), &status) != 0 ||
                    static_cast<uint64_t>(status.st_size) != size_ ||
                    absl::TimeFromTimespec(status.st_mtim) != *modified_)) {
    return ChangedError(name_);
  }
  return absl::OkStatus();
}

absl::Status InputFile::ErrorAt(uint64_t line, std::string_view problem,
                                Reason reason) const {
  return WithFilePlace(
      Error(reason, fmt::format("{}, {} {}: {}", name_, origin_.line_word, line,
                                problem)),
      {name_, line});
}

bool InputFile::HasJsonName() const {
  return text::IsOneOf(WithoutCompression(name_).extension().native(),
                       {".jsonl", ".ndjson", ".json"});
}

}  // namespace deltaq::files
