#include "tests/storage/simulated_disk.h"

#include <rocksdb/file_system.h>

#include <filesystem>
#include <mutex>

#include "tests/storage/simulated_file.h"

namespace deltaq::storage {
namespace simulated_disk {

using rocksdb::FileOptions;
using rocksdb::IOStatus;
using rocksdb::Slice;
using Io = const rocksdb::IOOptions&;
using Debug = rocksdb::IODebugContext*;
using FilePointer = std::shared_ptr<SimulatedFile>;

struct DiskState {
  bool Allows(std::string_view step, const std::string& path) {
    std::unique_lock lock(mutex);
    const SimulatedDisk::StepHook copy = hook;
    lock.unlock();
    return !copy || copy(step, path);
  }

  // The three below need `mutex`.
  FilePointer Find(const std::filesystem::path& path) const {
    FilePointer file = root;
    for (const std::filesystem::path& name : path.relative_path()) {
      if (file && !name.empty()) {
        const auto entry = file->entries().find(name);
        file = entry == file->entries().end() ? nullptr : entry->second;
      }
    }
    return file;
  }

  // Removes `gone` and enters `file` at `path`, in one change of their folder.
  IOStatus Relink(const std::filesystem::path& gone,
                  const std::filesystem::path& path, FilePointer file) const {
    const FilePointer folder = Find(path.parent_path());
    if (!folder || (!gone.empty() && !Find(gone))) {
      return IOStatus::PathNotFound(path.string());
    }
    SimulatedFile::Entries entries = folder->entries();
    entries.erase(gone.filename());
    if (file) {
      entries[path.filename()] = std::move(file);
    }
    folder->SetEntries(std::move(entries));
    return IOStatus::OK();
  }

  IOStatus Grow(SimulatedFile& file, uint64_t size) {
    if (size > file.allocated_bytes) {
      if (size - file.allocated_bytes > free_bytes) {
        return IOStatus::NoSpace("No space left on device");
      }
      free_bytes -= size - std::exchange(file.allocated_bytes, size);
    }
    return IOStatus::OK();
  }

  std::mutex mutex;
  FilePointer root = std::make_shared<SimulatedFile>(/*is_folder=*/true);
  uint64_t free_bytes = uint64_t{1} << 40;
  SimulatedDisk::StepHook hook;
};

IOStatus InjectedFault() { return IOStatus::IOError("an injected fault"); }

// Every kind of open file in one.
class Handle final : public rocksdb::FSSequentialFile,
                     public rocksdb::FSRandomAccessFile,
                     public rocksdb::FSWritableFile,
                     public rocksdb::FSRandomRWFile,
                     public rocksdb::FSDirectory {
 public:
  Handle(DiskState& disk, std::string path, FilePointer file)
      : disk_(disk), path_(std::move(path)), file_(std::move(file)) {}

  // Space that was set aside goes back with its handle.
  ~Handle() override {
    const std::lock_guard lock(disk_.mutex);
    disk_.free_bytes += set_aside_bytes_;
  }

  IOStatus Read(uint64_t offset, size_t bytes, Io, Slice* result, char* scratch,
                Debug) const override {
    const std::lock_guard lock(disk_.mutex);
    const std::string& all = file_->bytes();
    *result = {scratch, all.copy(scratch, bytes, std::min(offset, all.size()))};
    return IOStatus::OK();
  }
  IOStatus Read(size_t bytes, Io io, Slice* result, char* scratch,
                Debug debug) override {
    IOStatus status = Read(position_, bytes, io, result, scratch, debug);
    position_ += result->size();
    return status;
  }
  IOStatus Skip(uint64_t bytes) override {
    position_ += bytes;
    return IOStatus::OK();
  }

  // A write that fails has written its first whole pages.
  IOStatus Write(uint64_t offset, const Slice& data, Io, Debug) override {
    const bool allowed = disk_.Allows("write", path_);
    const uint64_t end = offset + data.size();
    const uint64_t reached = allowed ? end : std::max(offset, end & ~4095U);
    const std::lock_guard lock(disk_.mutex);
    if (IOStatus status = disk_.Grow(*file_, reached); !status.ok()) {
      return status;
    }
    file_->Write(offset, {data.data(), reached - offset});
    return allowed ? IOStatus::OK() : InjectedFault();
  }
  uint64_t GetFileSize(Io, Debug) override {
    const std::lock_guard lock(disk_.mutex);
    return file_->bytes().size();
  }
  using FSWritableFile::Append;
  IOStatus Append(const Slice& data, Io io, Debug debug) override {
    return Write(std::exchange(position_, position_ + data.size()), data, io,
                 debug);
  }
  IOStatus Allocate(uint64_t offset, uint64_t bytes, Io, Debug) override {
    const std::lock_guard lock(disk_.mutex);
    // RocksDB's hints for files that it goes on to write are ignored.
    if (offset == 0 && !disk_.Find(path_)) {
      set_aside_bytes_ = std::min(bytes, disk_.free_bytes);
      disk_.free_bytes -= set_aside_bytes_;
    }
    return IOStatus::OK();
  }

  IOStatus Sync(Io, Debug) override {
    const bool allowed = disk_.Allows("sync", path_);
    const std::lock_guard lock(disk_.mutex);
    allowed ? file_->Sync() : file_->ForgetUnsynced();
    return allowed ? IOStatus::OK() : InjectedFault();
  }
  IOStatus Fsync(Io io, Debug debug) override { return Sync(io, debug); }
  IOStatus Flush(Io, Debug) override { return IOStatus::OK(); }
  IOStatus Close(Io, Debug) override { return IOStatus::OK(); }

 private:
  DiskState& disk_;
  const std::string path_;
  const FilePointer file_;
  uint64_t position_ = 0;
  uint64_t set_aside_bytes_ = 0;
};

class Files final : public rocksdb::FileSystem {
 public:
  using Path = const std::string&;
  template <typename File>
  using Out = std::unique_ptr<File>*;

  const char* Name() const override { return "SimulatedDisk"; }

  IOStatus NewSequentialFile(Path path, const FileOptions&,
                             Out<rocksdb::FSSequentialFile> file,
                             Debug) override {
    return Open(path, file);
  }
  IOStatus NewRandomAccessFile(Path path, const FileOptions&,
                               Out<rocksdb::FSRandomAccessFile> file,
                               Debug) override {
    return Open(path, file);
  }
  IOStatus NewRandomRWFile(Path path, const FileOptions&,
                           Out<rocksdb::FSRandomRWFile> file, Debug) override {
    return Open(path, file);
  }
  IOStatus NewDirectory(Path path, Io, Out<rocksdb::FSDirectory> folder,
                        Debug) override {
    return Open(path, folder);
  }
  IOStatus NewWritableFile(Path path, const FileOptions&,
                           Out<rocksdb::FSWritableFile> file, Debug) override {
    IOStatus status = Create(path, /*is_folder=*/false);
    return status.ok() ? Open(path, file) : status;
  }

  IOStatus CreateDir(Path path, Io, Debug) override {
    return Create(path, /*is_folder=*/true);
  }
  IOStatus CreateDirIfMissing(Path path, Io io, Debug debug) override {
    return FileExists(path, io, debug).ok() ? IOStatus::OK()
                                            : CreateDir(path, io, debug);
  }
  IOStatus DeleteFile(Path path, Io, Debug) override {
    return Change("delete", path, [&] {
      if (const FilePointer file = disk_.Find(path)) {
        disk_.free_bytes += std::exchange(file->allocated_bytes, 0);
      }
      return disk_.Relink(path, path, nullptr);
    });
  }
  IOStatus DeleteDir(Path path, Io io, Debug debug) override {
    return DeleteFile(path, io, debug);
  }
  IOStatus RenameFile(Path from, Path to, Io, Debug) override {
    return Change("rename", from, [&] {
      const FilePointer file = disk_.Find(from);
      IOStatus entered = disk_.Relink(from, to, file);
      const bool moved_away = entered.ok() && disk_.Find(from);
      return moved_away ? disk_.Relink(from, from, nullptr) : entered;
    });
  }

  IOStatus FileExists(Path path, Io, Debug) override {
    return Look(path, [](const FilePointer&) {}).ok() ? IOStatus::OK()
                                                      : IOStatus::NotFound();
  }
  IOStatus GetChildren(Path path, Io, std::vector<std::string>* names,
                       Debug) override {
    names->clear();
    IOStatus status = Look(path, [&](const FilePointer& folder) {
      for (const auto& entry : folder->entries()) {
        names->push_back(entry.first);
      }
    });
    return status.ok() ? status : IOStatus::NotFound();
  }
  IOStatus GetFileSize(Path path, Io, uint64_t* size, Debug) override {
    return Look(path, [&](const FilePointer& f) { *size = f->bytes().size(); });
  }
  IOStatus IsDirectory(Path path, Io, bool* is_folder, Debug) override {
    return Look(path,
                [&](const FilePointer& f) { *is_folder = f->is_folder(); });
  }
  IOStatus GetFileModificationTime(Path path, Io, uint64_t* time,
                                   Debug) override {
    return Look(path, [&](const FilePointer&) { *time = 1; });
  }
  IOStatus GetFreeSpace(Path path, Io, uint64_t* bytes, Debug) override {
    return Look(path, [&](const FilePointer&) { *bytes = disk_.free_bytes; });
  }
  IOStatus GetAbsolutePath(Path path, Io, std::string* absolute,
                           Debug) override {
    *absolute = path;
    return IOStatus::OK();
  }

  IOStatus LockFile(Path, Io, rocksdb::FileLock** lock, Debug) override {
    *lock = &lock_;
    return IOStatus::OK();
  }
  IOStatus UnlockFile(rocksdb::FileLock*, Io, Debug) override {
    return IOStatus::OK();
  }
  IOStatus GetTestDirectory(Io, std::string*, Debug) override {
    return IOStatus::NotSupported();
  }

  DiskState& state() { return disk_; }

 private:
  IOStatus Look(Path path, const std::function<void(const FilePointer&)>& see) {
    const std::lock_guard lock(disk_.mutex);
    const FilePointer file = disk_.Find(path);
    if (!file) {
      return IOStatus::PathNotFound(path);
    }
    see(file);
    return IOStatus::OK();
  }
  template <typename File>
  IOStatus Open(Path path, Out<File> handle) {
    handle->reset();
    return Look(path, [&](const FilePointer& file) {
      *handle = std::make_unique<Handle>(disk_, path, file);
    });
  }
  IOStatus Change(std::string_view step, Path path,
                  const std::function<IOStatus()>& change) {
    if (!disk_.Allows(step, path)) {
      return InjectedFault();
    }
    const std::lock_guard lock(disk_.mutex);
    return change();
  }
  IOStatus Create(Path path, bool is_folder) {
    return Change("create", path, [&] {
      return disk_.Relink("", path, std::make_shared<SimulatedFile>(is_folder));
    });
  }

  DiskState disk_;
  rocksdb::FileLock lock_;
};

}  // namespace simulated_disk

SimulatedDisk::SimulatedDisk()
    : files_(std::make_shared<simulated_disk::Files>()) {}

RocksDbOptions SimulatedDisk::options() const {
  return {.directory = "/data",
          .reserve_bytes = uint64_t{2} << 20,
          .memory_bytes = uint64_t{1} << 20,
          .file_system = files_};
}

void SimulatedDisk::set_step_hook(StepHook hook) {
  const std::lock_guard lock(files_->state().mutex);
  files_->state().hook = std::move(hook);
}

void SimulatedDisk::set_free_bytes(uint64_t bytes) {
  const std::lock_guard lock(files_->state().mutex);
  files_->state().free_bytes = bytes;
}

SimulatedDisk SimulatedDisk::AfterPowerCut(std::mt19937* luck) const {
  SimulatedDisk after;
  const std::lock_guard lock(files_->state().mutex);
  after.files_->state().root = files_->state().root->AfterPowerCut(luck);
  return after;
}

}  // namespace deltaq::storage
