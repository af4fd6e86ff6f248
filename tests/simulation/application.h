#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "tests/simulation/dice.h"
#include "tests/simulation/rows.h"
#include "tests/simulation/source_model.h"

namespace deltaq::simulation {

Row RandomRow(Dice& dice, int64_t key, const v1::DataSource& definition);

// The source application behind one DataSource. It holds the true table, pushes
// most of its changes, and exports the table now and then. Changes that it does
// not push reach the server only through those exports.
//
// Each `definition` is the DataSource's present one.
class Application {
 public:
  // `dice` and `model` outlive the application.
  Application(Dice& dice, const SourceModel& model);

  const Table& table() const { return table_; }

  // Makes unpushed changes and takes exports.
  // REQUIRES: no LUW is in flight, and the model has reached `head`.
  void BeginRound(const v1::DataSource& definition, uint64_t head);

  // Changes the table without a push, exports it, and returns all parts of that
  // export. Drops the waiting exports that have the same base.
  // REQUIRES: as BeginRound.
  std::vector<Luw> TakeLastExport(const v1::DataSource& definition,
                                  uint64_t head);

  // Draws up to `most` changes. They enter the table only through Commit.
  std::vector<Change> DrawChanges(const v1::DataSource& definition, int most,
                                  bool after_truncation);

  // Draws any waiting part of any export, however old.
  // REQUIRES: has_snapshot().
  Luw DrawSnapshot(const v1::DataSource& definition);
  bool has_snapshot() const { return !snapshots_.empty(); }

  // REQUIRES: has_setup().
  Luw DrawSetup(const v1::DataSource& definition);
  bool has_setup() const { return !setups_.empty(); }

  // Takes over the changed rows of a push or a reversal that the model has just
  // applied. A refused push is a transaction that the application rolled back.
  void Commit(const std::vector<Change>& changes);
  void Truncate() { table_.clear(); }

 private:
  void ChangeWithoutPush(const v1::DataSource& definition);
  // Now and then, leaves values of `change` to the server. `held` is the row of
  // its key, and `earlier` are the changes before it.
  void OmitValues(const v1::DataSource& definition,
                  const std::optional<Row>& held,
                  const std::vector<Change>& earlier, Change& change);
  // Cuts the table into one snapshot for each filter.
  std::vector<Luw> Export(const v1::DataSource& definition, uint64_t base,
                          const std::vector<Filter>& filters);
  // Now and then, puts an outdated row before a row with the same key.
  void RepeatKeys(const v1::DataSource& definition, std::vector<Row>& rows);

  Dice& dice_;
  const SourceModel& model_;
  Table table_;
  // Parts of exports that wait to be sent.
  std::vector<Luw> snapshots_;
  // Whole exports since the DataSource began to keep state.
  std::vector<Table> setups_;
  // Without state, the server cannot tell a wrong before image. So only one LUW
  // of a round may change a key.
  std::set<int64_t> locked_keys_;
};

}  // namespace deltaq::simulation
