#include "storage/rocksdb/folder.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/try.h"
#include "storage/rocksdb/health.h"

namespace deltaq::storage {

Folder::Folder(std::shared_ptr<rocksdb::FileSystem> file_system,
               const std::filesystem::path& path)
    : file_system_(std::move(file_system)),
      path_((path / "").lexically_normal().parent_path()) {}

std::string Folder::PathOf(std::string_view name) const {
  return std::filesystem::path(path_) / name;
}

Folder Folder::Child(std::string_view name) const {
  return {file_system_, PathOf(name)};
}

Folder Folder::Parent() const {
  return {file_system_, std::filesystem::path(path_).parent_path()};
}

std::string Folder::name() const {
  return std::filesystem::path(path_).filename();
}

absl::StatusOr<std::set<std::string>> Folder::List() const {
  std::vector<std::string> names;
  const rocksdb::Status status =
      file_system_->GetChildren(path_, {}, &names, nullptr);
  if (!status.IsNotFound()) {
    DQ_TRY(FromFileSystem(status));
  }
  return std::set(names.begin(), names.end());
}

absl::StatusOr<std::string> Folder::ReadSmallFile(std::string_view name) const {
  std::string content;
  DQ_TRY(FromFileSystem(
      rocksdb::ReadFileToString(file_system_.get(), PathOf(name), &content)));
  return content;
}

absl::Status Folder::Create() const {
  if (file_system_->FileExists(path_, {}, nullptr).ok()) {
    return absl::OkStatus();
  }
  DQ_TRY(Parent().Create());
  DQ_TRY(FromFileSystem(file_system_->CreateDirIfMissing(path_, {}, nullptr)));
  absl::Status synced = Parent().Sync();
  if (!synced.ok()) {
    // The next call would take the folder for durable.
    file_system_->DeleteDir(path_, {}, nullptr).PermitUncheckedError();
  }
  return synced;
}

absl::Status Folder::Rename(std::string_view from, std::string_view to) const {
  DQ_TRY(FromFileSystem(
      file_system_->RenameFile(PathOf(from), PathOf(to), {}, nullptr)));
  return Sync();
}

absl::Status Folder::Sync() const {
  std::unique_ptr<rocksdb::FSDirectory> directory;
  DQ_TRY(FromFileSystem(
      file_system_->NewDirectory(path_, {}, &directory, nullptr)));
  DQ_TRY(FromFileSystem(directory->Fsync({}, nullptr)));
  return FromFileSystem(directory->Close({}, nullptr));
}

absl::Status Folder::Write(std::string_view name,
                           std::string_view content) const {
  return FromFileSystem(rocksdb::WriteStringToFile(
      file_system_.get(), content, PathOf(name), /*should_sync=*/true));
}

absl::Status Folder::CopyFrom(const Folder& from, std::string_view name,
                              uint64_t max_bytes) const {
  std::unique_ptr<rocksdb::FSSequentialFile> original;
  std::unique_ptr<rocksdb::FSWritableFile> copy;
  DQ_TRY(FromFileSystem(from.file_system_->NewSequentialFile(
      from.PathOf(name), {}, &original, nullptr)));
  DQ_TRY(FromFileSystem(
      file_system_->NewWritableFile(PathOf(name), {}, &copy, nullptr)));
  std::string buffer(size_t{1} << 18, '\0');
  rocksdb::Slice piece;
  do {
    DQ_TRY(FromFileSystem(
        original->Read(std::min<uint64_t>(buffer.size(), max_bytes), {}, &piece,
                       buffer.data(), nullptr)));
    DQ_TRY(FromFileSystem(copy->Append(piece, {}, nullptr)));
    max_bytes -= piece.size();
  } while (!piece.empty());
  DQ_TRY(FromFileSystem(copy->Sync({}, nullptr)));
  return FromFileSystem(copy->Close({}, nullptr));
}

absl::Status Folder::Remove(std::string_view name) const {
  const std::string path = PathOf(name);
  if (file_system_->FileExists(path, {}, nullptr).IsNotFound()) {
    return absl::OkStatus();
  }
  bool is_folder = false;
  DQ_TRY(
      FromFileSystem(file_system_->IsDirectory(path, {}, &is_folder, nullptr)));
  if (!is_folder) {
    return FromFileSystem(file_system_->DeleteFile(path, {}, nullptr));
  }
  const Folder child = Child(name);
  DQ_ASSIGN(const std::set<std::string> names, child.List());
  for (const std::string& inner : names) {
    DQ_TRY(child.Remove(inner));
  }
  return FromFileSystem(file_system_->DeleteDir(path, {}, nullptr));
}

}  // namespace deltaq::storage
