#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <string_view>

#include "storage/rocksdb_store.h"

namespace deltaq::storage {

namespace simulated_disk {
class Files;
}

// A file system in memory that keeps only what a real one promises: a file's
// bytes once it is synced, and its name once its folder is. Thread-safe.
class SimulatedDisk {
 public:
  SimulatedDisk();

  // For a store in /data, with buffers so small that it soon flushes.
  RocksDbOptions options() const;

  // Asked before each create, write, sync, rename and delete, on the caller's
  // thread and with no lock held. False fails the step.
  using StepHook =
      std::function<bool(std::string_view step, const std::string& path)>;
  void set_step_hook(StepHook hook);

  // Stands in for other programs, which take or give back room.
  void set_free_bytes(uint64_t bytes);

  // A new disk with what this one would hold if the power failed now. With no
  // `luck`, that is only what was synced.
  SimulatedDisk AfterPowerCut(std::mt19937* luck = nullptr) const;

 private:
  std::shared_ptr<simulated_disk::Files> files_;
};

}  // namespace deltaq::storage
