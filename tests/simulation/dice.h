#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>

namespace deltaq::simulation {

// The source of every random choice. One seed gives the same choices with any
// standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  // REQUIRES: count > 0.
  int Below(size_t count) { return static_cast<int>(random_() % count); }
  bool Chance(int percent) { return Below(100) < percent; }

  // REQUIRES: `all` is not empty.
  template <typename Container>
  auto& Pick(Container& all) {
    return *std::next(all.begin(), Below(all.size()));
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace deltaq::simulation
