#pragma once

// The simulation's model: what the source holds after each position. It shares
// no code with the engine.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace deltaq::simulation {

// The fields K, C, Q and, once it has been added, E. Empty text is null.
struct Row {
  bool operator==(const Row&) const = default;
  int64_t key = 0;
  std::string characteristic;
  int64_t figure = 0;
  std::string extra;
};

// By key. An additive source without state has no rows, only bookings, and
// those are numbered instead.
using Table = std::map<int64_t, Row>;
using Filter = std::function<bool(const Row&)>;

// With an additive process, `after` holds the difference.
struct Change {
  std::optional<Row> before;
  std::optional<Row> after;
};

// What one LUW does to one DataSource.
struct Posting {
  enum class Kind : uint8_t { kChanges, kSnapshot, kSetup, kReversal };
  Kind kind = Kind::kChanges;
  std::vector<Change> changes;
  // Of a snapshot or a setup.
  Table content;
  Filter covers;
  // A snapshot's base, or the LUW to reverse.
  uint64_t position = 0;
};

class Book {
 public:
  struct Rules {
    bool additive = false;
    bool bookings = false;
    // With state, a wrong before image or an insert over a row must be refused.
    bool strict = false;
  };

  Book(Rules rules, Table history, bool has_state);

  // In the order of positions. Fails the test if the engine should have
  // refused.
  void Post(uint64_t position, const Posting& posting);

  const Table& At(uint64_t position) const;
  const Table& latest() const { return tables_.rbegin()->second; }
  bool has_state() const { return has_state_; }

 private:
  void Put(int64_t key, const std::optional<Row>& row);
  void PostChange(const Change& change);
  void PostSnapshot(const Posting& snapshot);
  void PostReversal(uint64_t reversed);

  Rules rules_;
  bool has_state_;
  std::map<uint64_t, Table> tables_;
  uint64_t position_ = 0;
  Table table_;
  // The positions at which each key was last named, and last changed.
  std::map<int64_t, uint64_t> touched_;
  std::map<int64_t, uint64_t> changed_;
  std::map<uint64_t, std::vector<int64_t>> changed_keys_;
};

}  // namespace deltaq::simulation
