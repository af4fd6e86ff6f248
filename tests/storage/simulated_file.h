#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace deltaq::storage {

// A file or folder of a SimulatedDisk: what programs see of it, and what the
// disk has. Not thread-safe.
class SimulatedFile {
 public:
  using Entries = std::map<std::string, std::shared_ptr<SimulatedFile>>;

  explicit SimulatedFile(bool is_folder) : is_folder_(is_folder) {}

  bool is_folder() const { return is_folder_; }
  const std::string& bytes() const { return bytes_; }
  const Entries& entries() const { return versions_.back(); }

  void Write(uint64_t offset, std::string_view data);
  void SetEntries(Entries entries) { versions_.push_back(std::move(entries)); }
  void Sync();
  // As Linux does after a failed sync: what was waiting stays readable, and is
  // never written.
  void ForgetUnsynced() { dirty_sectors_.clear(); }

  // With no `luck`, only what was synced. With it, also some of the changes to
  // a folder and of the growth of a file, in order, and any of the sectors that
  // were overwritten.
  std::shared_ptr<SimulatedFile> AfterPowerCut(std::mt19937* luck) const;

  // The space that the file takes, which may be more than its size.
  uint64_t allocated_bytes = 0;

 private:
  void CopySector(size_t sector, std::string& to) const;

  const bool is_folder_;
  std::string bytes_;
  std::string durable_;
  std::set<size_t> dirty_sectors_;
  // From the durable one to the present one.
  std::vector<Entries> versions_ = {{}};
};

}  // namespace deltaq::storage
