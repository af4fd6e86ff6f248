#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "tests/simulation/prediction.h"
#include "tests/simulation/rows.h"

namespace deltaq::simulation {

// What the server must hold and queue for one DataSource, at every position.
//
// The model keeps every LUW as evidence about the source, dated by when the
// source was in that state. The right content is what results if all evidence
// is applied from the oldest to the newest, whatever the order of its arrival.
class SourceModel {
 public:
  // How far the DataSource's queue was cleaned up before a call was sent, and
  // after it was answered. The model cannot know when clean-up runs.
  struct Purged {
    uint64_t before = 0;
    uint64_t after = 0;
  };

  // The figures of a PushResponse.
  struct Counts {
    uint64_t queued_records = 0;
    uint64_t corrected_mismatches = 0;
    uint64_t overridden_rows = 0;
  };

  // `history` is what the source held before the DataSource was created.
  SourceModel(v1::DataSource definition, Table history);

  // `head` is the engine's when the definition took effect.
  void Redefine(const v1::DataSource& definition, uint64_t head);
  // The model of the DataSource after a refill has emptied it.
  // REQUIRES: this model has reached `head`.
  SourceModel Emptied(const v1::DataSource& definition, uint64_t head) const;

  // Compares the fields that the DataSource has now.
  bool IsSame(const std::optional<Row>& a, const std::optional<Row>& b) const;

  // Predicts the engine's answer to this DataSource's part of `luw`, if that
  // came next. `base` is the base of a snapshot or a setup.
  Prediction Predict(const Luw& luw, uint64_t base, Purged purged) const;

  // Takes in this DataSource's part of a stored LUW, and adds to `counts`.
  // REQUIRES: positions rise, and Predict allows "OK".
  void Apply(const Luw& luw, uint64_t base, uint64_t position, Counts& counts);

  // The content after `position`. An additive process without state has no
  // rows, so each of its records counts as a row with a number of its own.
  const Table& ContentAt(uint64_t position) const;
  const Table& content() const { return content_; }

  // The changes that the LUWs in (after, through] queued, in order.
  std::vector<Change> Queued(uint64_t after, uint64_t through) const;

  // Whether the DataSource keeps state, and that state is filled.
  bool HasStateAt(uint64_t position) const {
    return filled_at_ && *filled_at_ <= position;
  }
  bool has_state() const { return filled_at_.has_value(); }
  // Whether a whole snapshot would fill the state.
  bool awaits_refill() const {
    return was_emptied_ && definition_.keep_state() && !has_state();
  }

 private:
  // What one LUW says about the source.
  struct Evidence {
    // A push's position, or a snapshot's base.
    uint64_t date = 0;
    // Of a snapshot: the source had no row in this selection but `rows`.
    const Filter* complete_in = nullptr;
    // By key. Nullopt says that the source had no row with that key.
    std::map<int64_t, std::optional<Row>> rows;
  };

  bool Concerns(const Luw& luw) const;
  // The row that results if `pushed` meets the row `held`.
  std::optional<Row> RowAfter(const Change& pushed,
                              const std::optional<Row>& held) const;
  // The snapshot of this DataSource within a LUW of changes, or null.
  const Luw* SnapshotIn(const Luw& luw) const;
  // The rows that the LUW's changes meet.
  Table RowsBefore(const Luw& luw) const;
  // The LUW's changes with their omitted values, or nullopt if a row that they
  // come from is missing.
  std::optional<std::vector<Change>> FilledIn(const Luw& luw) const;
  uint64_t CountMismatches(const std::vector<Change>& pushed,
                           Table table) const;
  void PredictChanges(const Luw& luw, Prediction& prediction) const;
  void PredictContent(const Luw& luw, uint64_t base, Purged purged,
                      Prediction& prediction) const;
  void PredictReversal(uint64_t reversed, Purged purged,
                       Prediction& prediction) const;
  bool MayHaveSweptDeletionAfter(uint64_t base, uint64_t purged) const;
  bool ChangedAfter(int64_t key, uint64_t position) const;

  void ApplyChanges(const Luw& luw, Counts& counts);
  void ApplySnapshot(const Luw& snapshot, uint64_t base);
  void ApplyReversal(uint64_t reversed);
  // Queues an additive record of a DataSource without state.
  void AddBooking(const Row& row);
  // Records a push's evidence about one key, and changes the content.
  void Push(int64_t key, const std::optional<Row>& row);
  // Changes the content and, with state, queues the difference.
  void SetRow(int64_t key, const std::optional<Row>& row);

  v1::DataSource definition_;
  const ProcessRules* process_;
  // The position from which the state is filled.
  std::optional<uint64_t> filled_at_;
  // The greatest base of a stored whole snapshot or setup.
  uint64_t newest_whole_base_ = 0;
  // A refill has left the state unfilled.
  bool was_emptied_ = false;
  // The positions of the LUWs that refills took from the queue.
  std::set<uint64_t> discarded_;
  // The head when a field last changed its name or type, or was dropped.
  std::optional<uint64_t> reshaped_at_;
  // Oldest first.
  std::vector<Evidence> evidence_;

  // The position of the LUW that is being applied.
  uint64_t position_ = 0;
  Table content_;
  // The next three are by position.
  std::map<uint64_t, Table> contents_;
  std::map<uint64_t, std::vector<Change>> queue_;
  std::set<uint64_t> reversed_;
};

}  // namespace deltaq::simulation
