#include "storage/rocksdb/commit_count.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <utility>

#include "base/try.h"
#include "storage/rocksdb/crc32c.h"
#include "storage/rocksdb/data_folder.h"
#include "storage/rocksdb/health.h"

namespace deltaq::storage {
namespace {

class CommitCountOperator final : public rocksdb::AssociativeMergeOperator {
 public:
  const char* Name() const override { return "deltaq.Tally"; }

  bool Merge(const rocksdb::Slice& /*key*/, const rocksdb::Slice* earlier,
             const rocksdb::Slice& later, std::string* merged,
             rocksdb::Logger* /*logger*/) const override {
    const CommitCount a =
        earlier ? CommitCount::Parse(earlier->ToStringView()) : CommitCount{};
    const CommitCount b = CommitCount::Parse(later.ToStringView());
    *merged = CommitCount{a.count + b.count, std::max(a.highest, b.highest)}
                  .Serialize();
    return true;
  }
};

// The line has a fixed length and fits one sector, so it is overwritten whole.
std::string MarkLine(uint64_t commit) {
  const std::string digits = fmt::format("{:020}", commit);
  return fmt::format("{} {:08x}\n", digits, Crc32c(digits));
}

absl::StatusOr<uint64_t> ReadMark(const Folder& folder) {
  DQ_ASSIGN(const std::set<std::string> names, folder.List());
  if (!names.contains(std::string(kHighWaterFile))) {
    return DamageError(folder.PathOf(kHighWaterFile) + " is missing");
  }
  DQ_ASSIGN(const std::string line, folder.ReadSmallFile(kHighWaterFile));
  const uint64_t commit = std::strtoull(line.c_str(), nullptr, 10);
  if (line != MarkLine(commit)) {
    return DamageError(folder.PathOf(kHighWaterFile) + " fails its checksum");
  }
  return commit;
}

}  // namespace

CommitCount CommitCount::Parse(std::string_view bytes) {
  if (bytes.size() != 16) {
    return {};
  }
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  return {boost::endian::load_big_u64(data),
          boost::endian::load_big_u64(data + 8)};
}

std::string CommitCount::Serialize() const {
  std::string bytes(16, '\0');
  auto* data = reinterpret_cast<unsigned char*>(bytes.data());
  boost::endian::store_big_u64(data, count);
  boost::endian::store_big_u64(data + 8, highest);
  return bytes;
}

std::shared_ptr<rocksdb::MergeOperator> NewCommitCountOperator() {
  return std::make_shared<CommitCountOperator>();
}

absl::Status CheckCommitCount(const CommitCount& commits,
                              const Folder& folder) {
  DQ_ASSIGN(const uint64_t mark, ReadMark(folder));
  const uint64_t expected = std::max(mark, commits.highest);
  if (commits.count != expected) {
    return DamageError(fmt::format("{} holds {} of its {} commits",
                                   folder.path(), commits.count, expected));
  }
  return absl::OkStatus();
}

absl::Status HighWaterMark::Create(const Folder& folder, uint64_t commit) {
  return folder.Write(kHighWaterFile, MarkLine(commit));
}

absl::StatusOr<std::unique_ptr<HighWaterMark>> HighWaterMark::Open(
    const Folder& folder) {
  std::unique_ptr<rocksdb::FSRandomRWFile> file;
  DQ_TRY(FromFileSystem(folder.file_system()->NewRandomRWFile(
      folder.PathOf(kHighWaterFile), {}, &file, nullptr)));
  return std::make_unique<HighWaterMark>(std::move(file));
}

HighWaterMark::HighWaterMark(std::unique_ptr<rocksdb::FSRandomRWFile> file)
    : file_(std::move(file)) {}

absl::Status HighWaterMark::Raise(uint64_t commit) {
  DQ_TRY(FromFileSystem(file_->Write(0, MarkLine(commit), {}, nullptr)));
  raised_ = true;
  return absl::OkStatus();
}

absl::Status HighWaterMark::Sync() {
  return raised_.exchange(false) ? FromFileSystem(file_->Sync({}, nullptr))
                                 : absl::OkStatus();
}

}  // namespace deltaq::storage
