#include "files/unpack.h"

#include <algorithm>
#include <vector>

#include "base/try.h"
#include "files/decompress.h"
#include "files/file_kind.h"
#include "files/json_array.h"
#include "files/xlsx_sheet.h"
#include "files/zip_reader.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

// As in a workbook within a ZIP archive within gzip.
constexpr int kMaxPackings = 3;
constexpr uint64_t kEmptyZipBytes = 22;

// Leaves out what macOS and Windows add to a folder.
absl::StatusOr<std::vector<std::string>> ListZip(const InputFile& file,
                                                 const ExpansionLimit& limit) {
  std::vector<std::string> paths;
  // libarchive does not recognise an archive that is only its end record.
  if (file.size() == kEmptyZipBytes) {
    return paths;
  }
  for (ZipReader zip(file, limit);;) {
    DQ_ASSIGN(const bool more, zip.Next());
    if (!more) {
      return paths;
    }
    const std::string_view path = zip.path();
    const std::string_view name = path.substr(path.rfind('/') + 1);
    if (!path.starts_with("__MACOSX/") && !name.starts_with("._") &&
        !text::IsOneOf(name, {".DS_Store", "Thumbs.db", "desktop.ini"})) {
      paths.emplace_back(path);
    }
  }
}

absl::Status NotOneFileError(const InputFile& file,
                             std::span<const std::string> paths) {
  constexpr size_t kShownPaths = 10;
  if (paths.empty()) {
    return Error(
        Reason::kInvalidRecord,
        fmt::format("{} is a ZIP archive without a file", file.name()));
  }
  std::vector<std::string> shown(std::min(paths.size(), kShownPaths));
  std::ranges::transform(paths.first(shown.size()), shown.begin(),
                         text::Excerpt);
  return Error(Reason::kInvalidRecord,
               fmt::format("{} holds {} files: {}{}; unpack it, and give each "
                           "file by itself",
                           file.name(), paths.size(), fmt::join(shown, ", "),
                           paths.size() > shown.size() ? " and more" : ""));
}

absl::StatusOr<InputFile> UnpackZip(const InputFile& file,
                                    const FileFormat& format,
                                    const ExpansionLimit& limit) {
  DQ_ASSIGN(const std::vector<std::string> paths, ListZip(file, limit));
  DQ_ASSIGN(const bool is_workbook, IsWorkbook(file, paths));
  if (is_workbook) {
    return ReadSheet(file, format, limit);
  }
  if (paths.size() != 1) {
    return NotOneFileError(file, paths);
  }
  ZipReader zip(file, limit);
  DQ_TRY(zip.Find(paths[0]));
  DQ_ASSIGN(Expansion content,
            Expansion::Start(file.name() + "/" + paths[0], limit));
  for (;;) {
    DQ_ASSIGN(const std::string_view bytes, zip.Read());
    if (bytes.empty()) {
      return std::move(content).Finish();
    }
    DQ_TRY(content.Append(bytes));
  }
}

}  // namespace

absl::StatusOr<InputFile> Unpack(InputFile file, const FileFormat& format) {
  const ExpansionLimit limit(file);
  for (int packings = 0; !file.is_sheet(); ++packings) {
    DQ_ASSIGN(const Packing packing, FindPacking(file, format));
    if (packing == Packing::kNone) {
      break;
    }
    if (packings == kMaxPackings) {
      return Error(Reason::kLimitExceeded,
                   fmt::format("{} is packed more than {} times over",
                               file.name(), kMaxPackings));
    }
    absl::StatusOr<InputFile> content =
        packing == Packing::kGzip   ? DecompressGzip(file, limit)
        : packing == Packing::kZstd ? DecompressZstd(file, limit)
                                    : UnpackZip(file, format, limit);
    // A file that is still being written also looks damaged.
    DQ_TRY(file.CheckUnchanged());
    DQ_ASSIGN(file, std::move(content));
  }
  return file;
}

absl::StatusOr<std::optional<InputFile>> ConvertToLines(
    const InputFile& file, const FileFormat& format) {
  std::optional<InputFile> lines;
  if (file.is_sheet()) {
    return lines;
  }
  if (!format.encoding.empty()) {
    DQ_ASSIGN(lines, file.Decode(format.encoding));
  }
  DQ_ASSIGN(const bool is_array, IsJsonArray(lines ? *lines : file, format));
  if (is_array) {
    DQ_ASSIGN(lines, JsonArrayAsLines(lines ? *lines : file));
  }
  return lines;
}

}  // namespace deltaq::files
