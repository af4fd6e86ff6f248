#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/server/engine/rig.h"
#include "tests/simulation/books.h"

namespace deltaq::simulation {

// A DataSource as its producer knows it.
struct Origin {
  bool accepts(char mode) const {
    return modes.find(mode) != std::string::npos;
  }

  v1::DataSource definition;
  std::string modes;
  bool inversion = false;
  bool has_extra = false;
  Book book;
  // Exports from earlier rounds, by position, for snapshots and setups.
  std::map<uint64_t, Table> exports;
  // Without state nobody can tell a wrong before image, so LUWs take turns.
  std::set<int64_t> busy_keys;
};

// A selection, as the wire has it and as the model understands it.
struct Choice {
  std::vector<v1::Range> ranges;
  Filter passes;
};
const std::vector<Choice>& Choices();

// What the actors of one run share.
struct World {
  explicit World(uint64_t seed) : rig(seed), dice(~seed) {}

  int Below(size_t count) { return static_cast<int>(dice() % count); }
  bool Chance(int percent) { return Below(100) < percent; }
  template <typename Container>
  auto& Pick(Container& all) {
    return *std::next(all.begin(), Below(all.size()));
  }

  server::Rig rig;
  std::mt19937_64 dice;
  std::map<std::string, Origin> origins;
  // The books are posted through here.
  uint64_t settled = 0;
  // Over all runs, to show that each kind of event does happen.
  std::map<std::string, int>* seen = nullptr;
};

}  // namespace deltaq::simulation
