#include "tests/storage/simulated_file.h"

#include <algorithm>

namespace deltaq::storage {
namespace {

constexpr size_t kSimulatedSectorBytes = 512;

}  // namespace

void SimulatedFile::Write(uint64_t offset, std::string_view data) {
  const size_t end = offset + data.size();
  bytes_.resize(std::max(bytes_.size(), end));
  bytes_.replace(offset, data.size(), data);
  for (size_t sector = offset / kSimulatedSectorBytes;
       sector * kSimulatedSectorBytes < end; ++sector) {
    dirty_sectors_.insert(dirty_sectors_.end(), sector);
  }
}

void SimulatedFile::Sync() {
  durable_.resize(bytes_.size());
  for (const size_t sector : dirty_sectors_) {
    CopySector(sector, durable_);
  }
  dirty_sectors_.clear();
  versions_.erase(versions_.begin(), versions_.end() - 1);
}

std::shared_ptr<SimulatedFile> SimulatedFile::AfterPowerCut(
    std::mt19937* luck) const {
  const auto up_to = [&](size_t most) {
    return luck != nullptr ? (*luck)() % (most + 1) : 0;
  };
  auto copy = std::make_shared<SimulatedFile>(is_folder_);
  for (const auto& [name, file] : versions_[up_to(versions_.size() - 1)]) {
    copy->versions_[0][name] = file->AfterPowerCut(luck);
  }
  // A file grows only once all that was written to it is on the disk.
  const size_t growth = up_to(1) * up_to(bytes_.size() - durable_.size());
  copy->bytes_ = durable_ + std::string(growth, '\0');
  for (const size_t sector : dirty_sectors_) {
    if (growth > 0 || up_to(1) == 1) {
      CopySector(sector, copy->bytes_);
    }
  }
  copy->durable_ = copy->bytes_;
  return copy;
}

void SimulatedFile::CopySector(size_t sector, std::string& to) const {
  const size_t begin = sector * kSimulatedSectorBytes;
  if (begin < to.size()) {
    bytes_.copy(&to[begin], std::min(kSimulatedSectorBytes, to.size() - begin),
                begin);
  }
}

}  // namespace deltaq::storage
