#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/pending_luw.h"
#include "client/pipeline/polled/moment.h"
#include "client/pipeline/polled/selection.h"

namespace deltaq::pipeline::polled {

// Makes the runs of one turn. A run reads all tables at one moment, and commits
// what has changed as one LUW. After an error, drop the poller.
class Poller final : public SourceRead {
 public:
  // The poller reads through a connection of its own, and changes triggers and
  // notes through `writer`. That and `context` must outlive it.
  static absl::StatusOr<std::unique_ptr<Poller>> Open(const Context& context,
                                                      sql::Connection& writer);

  Poller(const Context& context, sql::Connection& writer,
         std::unique_ptr<sql::Connection> database);

  // REQUIRES: each call has the same turn.
  absl::Status Run(Turn& turn);
  // Makes the only run, and keeps its moment for Read.
  absl::Status RunAndKeepMoment(Turn& turn);

  absl::Status Read(const Table& table, const RowVisitor& visit) override;

 private:
  // What a run has read of a table, other than by its notes.
  struct LastRead {
    bool was_whole = false;
    uint64_t digest = 0;
    // It differed from the read before, so the next one probably will too.
    bool had_changed = false;
  };

  // The LUW of a run. It begins with the first table that has changed.
  struct Changes {
    std::optional<PendingLuw> luw;
    Progress progress;
    size_t copies = 0;
    size_t copies_begun = 0;
  };

  absl::Status Poll(Turn& turn);
  absl::StatusOr<absl::Time> ReadSourceTime();
  // Begins a moment for which the inventory holds.
  absl::Status BeginMoment(Turn& turn);
  absl::Status RenewInventory(Turn& turn, const std::string& stamp);
  absl::Status UpdateTriggers(Turn& turn);
  // Returns the report with the names that its tables have from now on.
  absl::StatusOr<SourceReport> SetAside(std::vector<Selection>& selections);
  absl::Status Queue(Turn& turn, std::vector<Selection>& selections);
  absl::Status QueueTable(Turn& turn, Selection& selection, Changes& changes);
  absl::StatusOr<bool> IsUnchanged(Turn& turn, const Table& table,
                                   Selection& selection);
  absl::Status PutRows(Turn& turn, Table& table, Selection& selection,
                       Changes& changes);
  absl::Status ClearNotes(const std::vector<Selection>& selections);
  // Makes the database's error a passing one if a table was altered meanwhile.
  absl::Status Explain(const absl::Status& error, const Tables& known) const;

  const Context& context_;
  sql::Connection& writer_;
  const std::unique_ptr<sql::Connection> database_;
  const std::unique_ptr<Catalog> catalog_;
  std::optional<Moment> moment_;
  bool keeps_moment_ = false;
  // What Read selects from, for each table.
  std::map<TableName, std::string> kept_tables_;

  std::optional<Inventory> inventory_;
  // The inventory's catalog stamp. Empty if it must be taken again.
  std::string inventory_stamp_;
  absl::Time next_trigger_change_ = absl::InfinitePast();

  // The data stamp of the last run.
  std::string data_stamp_;
  absl::Time next_snapshot_ = absl::InfinitePast();
  std::map<TableName, LastRead> last_reads_;
};

}  // namespace deltaq::pipeline::polled
