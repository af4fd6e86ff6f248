#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/storage/simulated_disk.h"

namespace deltaq::storage {

// Notes what a power cut before each step of a disk would have left, and what
// had been promised by then.
class PowerCuts {
 public:
  struct Cut {
    SimulatedDisk disk;
    std::string step;
    size_t promised = 0;
    size_t attempted = 0;
  };

  PowerCuts(SimulatedDisk disk, uint32_t seed)
      : disk_(std::move(disk)), luck_(seed) {
    disk_.set_step_hook([this](std::string_view step, const std::string& path) {
      const std::lock_guard lock(mutex_);
      const size_t before = promised;
      cuts_.push_back({disk_.AfterPowerCut(luck_() % 3 == 0 ? nullptr : &luck_),
                       std::string(step) + " " + path, before, attempted});
      return true;
    });
  }
  ~PowerCuts() { disk_.set_step_hook(nullptr); }

  // Those since the last call.
  std::vector<Cut> Take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(cuts_, {});
  }

  // The test keeps these up to date, in a unit of its own.
  std::atomic<size_t> promised = 0;
  std::atomic<size_t> attempted = 0;

 private:
  SimulatedDisk disk_;
  std::mutex mutex_;
  std::mt19937 luck_;
  std::vector<Cut> cuts_;
};

}  // namespace deltaq::storage
