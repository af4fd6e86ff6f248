#include "files/file_kind.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/try.h"
#include "fmt/format.h"
#include "model/arrow/stream_reader.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

using namespace std::string_view_literals;

constexpr size_t kSampleBytes = 4096;

constexpr std::string_view kSaveAsWorkbook = "save it as .xlsx or CSV";
constexpr std::string_view kUnpackFirst = "unpack it, or use gzip, zstd or ZIP";
constexpr std::string_view kExportRecords = "export the records as CSV or JSON";

struct ForeignFormat {
  // The bytes at `offset`, or the path of a file within a ZIP archive.
  std::string_view mark;
  std::string_view name;
  std::string_view advice = kExportRecords;
  size_t offset = 0;
};

// These count only in a file that is not text, which could start with any word.
constexpr auto kBinaryFormats = std::to_array<ForeignFormat>({
    {"PAR1", "a Parquet file", "convert it to Arrow or CSV"},
    {"ORC", "an ORC file", "convert it to Arrow or CSV"},
    {"Obj\x01", "an Avro file", "convert it to Arrow or CSV"},
    {"SQLite format 3", "a SQLite database",
     "read it with `source infer` or an extractor job, as sqlite:FILE"},
    {"DUCK", "a DuckDB database", kExportRecords, 8},
    {"PGDMP", "a PostgreSQL dump"},
    {"Standard Jet DB", "an Access database", kExportRecords, 4},
    {"Standard ACE DB", "an Access database", kExportRecords, 4},
    {"7z\xBC\xAF\x27\x1C", "a 7z archive", kUnpackFirst},
    {"Rar!\x1A\x07", "a RAR archive", kUnpackFirst},
    {"BZh", "compressed with bzip2", kUnpackFirst},
    {"\xFD"
     "7zXZ",
     "compressed with xz", kUnpackFirst},
    {"\x04\x22\x4D\x18", "compressed with LZ4", kUnpackFirst},
    {"\x1F\x9D", "compressed with compress (.Z)", kUnpackFirst},
    {"ustar", "a tar archive", "unpack it, and give each file by itself", 257},
    {"\x89PNG", "a PNG image"},
    {"\xFF\xD8\xFF", "a JPEG image"},
    {"GIF8", "a GIF image"},
    {"II*\0"sv, "a TIFF image"},
    {"MM\0*"sv, "a TIFF image"},
    {"WEBP", "a WebP image", kExportRecords, 8},
    {"\x7F"
     "ELF",
     "a program"},
});

// Many programs write one of the last four under the name .xls.
constexpr auto kTextFormats = std::to_array<ForeignFormat>({
    {"%PDF-", "a PDF document"},
    {"{\\rtf", "an RTF document"},
    {"-----BEGIN PGP MESSAGE", "encrypted with PGP", "decrypt it first"},
    {"<?xml", "an XML document", kSaveAsWorkbook},
    {"<!DOCTYPE html", "an HTML page", kSaveAsWorkbook},
    {"<html", "an HTML page", kSaveAsWorkbook},
    {"MIME-Version:", "a web archive (MHTML)", kSaveAsWorkbook},
});

constexpr auto kZippedFormats = std::to_array<ForeignFormat>({
    {"xl/workbook.bin", "a binary Excel workbook (.xlsb)", kSaveAsWorkbook},
    {"content.xml", "an OpenDocument file, such as .ods", kSaveAsWorkbook},
    {"Index/Document.iwa", "an Apple Numbers or Pages file", kSaveAsWorkbook},
    {"word/document.xml", "a Word document"},
    {"ppt/presentation.xml", "a PowerPoint presentation"},
});

absl::Status ForeignError(const InputFile& file, std::string_view name,
                          std::string_view advice) {
  return Error(Reason::kInvalidRecord,
               fmt::format("{} is {}; {}", file.name(), name, advice));
}

// Office 97 and every encrypted workbook use the same container. Its directory
// names the content, in UTF-16.
absl::Status CompoundFileError(const InputFile& file, std::string sample) {
  sample.resize(kSampleBytes);
  uint64_t sector = 0;
  for (const size_t at : {51, 50, 49, 48}) {
    sector = sector << 8 | static_cast<uint8_t>(sample[at]);
  }
  std::string directory;
  DQ_TRY(file.Read((sector + 1) << (sample[30] == 12 ? 12 : 9), kSampleBytes,
                   directory));
  std::erase(directory, '\0');
  if (directory.find("EncryptedPackage") != std::string::npos ||
      directory.find("DataSpaces") != std::string::npos) {
    return ForeignError(file, "an encrypted workbook",
                        "save it without a password");
  }
  return ForeignError(
      file, "an Excel 97-2003 workbook (.xls) or another old Office file",
      kSaveAsWorkbook);
}

size_t CountDistinctControlBytes(std::string_view sample) {
  std::set<char> seen;
  for (const char c : sample) {
    if (static_cast<uint8_t>(c) < 0x20 && (c < '\t' || c > '\r')) {
      seen.insert(c);
    }
  }
  return seen.size();
}

absl::Status RefuseBinary(const InputFile& file, std::string_view sample,
                          const FileFormat& format) {
  const size_t controls = CountDistinctControlBytes(sample);
  for (const ForeignFormat& each : kBinaryFormats) {
    if (controls > 0 && sample.substr(std::min(each.offset, sample.size()))
                            .starts_with(each.mark)) {
      return ForeignError(file, each.name, each.advice);
    }
  }
  // Of all encodings, only UTF-16 and UTF-32 have that many.
  const bool has_byte_order_mark =
      sample.starts_with("\xFF\xFE") || sample.starts_with("\xFE\xFF");
  if (controls >= 16 && format.encoding.empty() && !has_byte_order_mark &&
      utf8::ValidPrefixSize(sample) + 3 < sample.size()) {
    return ForeignError(file, "binary data of an unknown format",
                        kExportRecords);
  }
  return absl::OkStatus();
}

// pzstd starts with a frame that decoders skip.
bool StartsAsZstd(std::string_view sample) {
  return sample.starts_with("\x28\xB5\x2F\xFD") ||
         sample.starts_with("\x50\x2A\x4D\x18");
}

}  // namespace

absl::StatusOr<Packing> FindPacking(const InputFile& file,
                                    const FileFormat& format) {
  std::string bytes;
  DQ_TRY(file.Read(0, kSampleBytes, bytes));
  std::string_view sample = bytes;
  if (sample.starts_with("\x1F\x8B")) {
    return Packing::kGzip;
  }
  if (StartsAsZstd(sample)) {
    return Packing::kZstd;
  }
  if (sample.starts_with("PK\3\4") || sample.starts_with("PK\5\6")) {
    return Packing::kZip;
  }
  if (sample.starts_with("\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1")) {
    return CompoundFileError(file, bytes);
  }
  if (arrow::StartsAsArrow(sample)) {
    return Packing::kNone;
  }
  DQ_TRY(RefuseBinary(file, sample, format));
  text::Consume(sample, text::kByteOrderMark);
  for (const ForeignFormat& each : kTextFormats) {
    // Without a header, a first value may be anything.
    if (format.columns.empty() &&
        text::IsOneOf(sample.substr(0, each.mark.size()), {each.mark})) {
      return ForeignError(file, each.name, each.advice);
    }
  }
  return Packing::kNone;
}

absl::StatusOr<bool> IsWorkbook(const InputFile& file,
                                std::span<const std::string> paths) {
  for (const ForeignFormat& each : kZippedFormats) {
    if (paths.size() > 1 && std::ranges::count(paths, each.mark) > 0) {
      return ForeignError(file, each.name, each.advice);
    }
  }
  return std::ranges::count(paths, "_rels/.rels") > 0;
}

}  // namespace deltaq::files
