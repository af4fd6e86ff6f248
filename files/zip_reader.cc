#include "files/zip_reader.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <clocale>

#include "absl/cleanup/cleanup.h"
#include "base/try.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

constexpr uint64_t kMaxZipEntries = 10'000;
constexpr size_t kZipBlockBytes = 32 << 10;

}  // namespace

ZipReader::ZipReader(const InputFile& file, const ExpansionLimit& limit)
    : file_(file), limit_(limit) {}

ZipReader::~ZipReader() { archive_read_free(archive_); }

absl::Status ZipReader::Open() {
  archive_ = archive_read_new();
  if (archive_ == nullptr) {
    return absl::ResourceExhaustedError("libarchive has no memory");
  }
  // This reader starts at the archive's directory, which is at its end. So it
  // refuses an archive that is cut short at once.
  archive_read_support_format_zip_seekable(archive_);
  archive_read_set_callback_data(archive_, this);
  archive_read_set_read_callback(
      archive_, [](archive*, void* data, const void** bytes) -> la_ssize_t {
        auto& zip = *static_cast<ZipReader*>(data);
        zip.block_.clear();
        zip.read_failure_.Update(
            zip.file_.Read(zip.offset_, kZipBlockBytes, zip.block_));
        zip.offset_ += std::ssize(zip.block_);
        *bytes = zip.block_.data();
        return zip.read_failure_.ok() ? std::ssize(zip.block_) : ARCHIVE_FATAL;
      });
  archive_read_set_seek_callback(
      archive_,
      [](archive*, void* data, la_int64_t distance, int from) -> la_int64_t {
        auto& zip = *static_cast<ZipReader*>(data);
        const auto size = static_cast<int64_t>(zip.file_.size());
        const int64_t start = from == SEEK_SET   ? 0
                              : from == SEEK_CUR ? zip.offset_
                                                 : size;
        zip.offset_ = start + std::clamp(distance, -start, size - start);
        return zip.offset_;
      });
  if (archive_read_open1(archive_) != ARCHIVE_OK) {
    DQ_TRY(read_failure_);
    return DamageError(file_.name(), "the ZIP directory at its end is missing");
  }
  return absl::OkStatus();
}

absl::Status ZipReader::Failure() const {
  DQ_TRY(read_failure_);
  const char* message = archive_error_string(archive_);
  std::string_view cause = message != nullptr ? message : "it ends early";
  text::ConsumeLast(cause, "\n");
  if (cause.starts_with("Unsupported ZIP compression method")) {
    return Error(Reason::kInvalidRecord,
                 fmt::format("{}: {}; unpack it first", file_.name(), cause));
  }
  return DamageError(file_.name(), utf8::ReplaceInvalid(cause));
}

absl::StatusOr<bool> ZipReader::Next() {
  // libarchive converts paths to the thread's locale, and drops those that it
  // cannot convert.
  static const locale_t utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", {});
  const absl::Cleanup restorer = [before = uselocale(utf8_locale)] {
    uselocale(before);
  };
  if (archive_ == nullptr) {
    DQ_TRY(Open());
  }
  archive_entry* entry = nullptr;
  do {
    const int result = archive_read_next_header(archive_, &entry);
    if (result == ARCHIVE_EOF) {
      return false;
    }
    if (result != ARCHIVE_OK) {
      return Failure();
    }
    if (++entries_ > kMaxZipEntries) {
      return Error(
          Reason::kLimitExceeded,
          fmt::format("{} holds over {} files", file_.name(), kMaxZipEntries));
    }
  } while (archive_entry_filetype(entry) != AE_IFREG);
  const char* path = archive_entry_pathname(entry);
  path_ = utf8::ReplaceInvalid(path != nullptr ? path : "");
  is_encrypted_ = archive_entry_is_encrypted(entry) != 0;
  stated_bytes_ = archive_entry_size(entry);
  return true;
}

absl::Status ZipReader::Find(std::string_view path) {
  do {
    DQ_ASSIGN(const bool more, Next());
    if (!more) {
      return DamageError(file_.name(),
                         fmt::format("it lacks {}", text::Excerpt(path)));
    }
  } while (!text::IsOneOf(path_, {path}));
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> ZipReader::Read() {
  if (is_encrypted_) {
    return Error(Reason::kInvalidRecord,
                 fmt::format("{} is encrypted; unpack it with its password "
                             "first",
                             file_.name()));
  }
  // The stated size allows a quick refusal, but it may be false.
  DQ_TRY(limit_.Check(stated_bytes_));
  const void* bytes = nullptr;
  size_t size = 0;
  while (size == 0) {
    la_int64_t offset = 0;
    const int result =
        archive_read_data_block(archive_, &bytes, &size, &offset);
    if (result == ARCHIVE_EOF) {
      return std::string_view();
    }
    // A wrong checksum is only a warning to libarchive.
    if (result != ARCHIVE_OK) {
      return Failure();
    }
  }
  expanded_bytes_ += size;
  DQ_TRY(limit_.Check(expanded_bytes_));
  return std::string_view(static_cast<const char*>(bytes), size);
}

}  // namespace deltaq::files
