#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/table.h"
#include "client/pipeline/turn.h"
#include "client/sql/connection.h"

namespace deltaq::pipeline {

// Something that is in the way, and what removes it.
struct Obstacle {
  std::string problem;
  // A statement that is complete enough to paste, if there is one.
  std::string remedy;
};

// What a source has for a pipeline.
struct SourceReport {
  // The tables that the file selects and the source can deliver.
  std::vector<SourceTable> tables;
  // The tables that the file selects and the source cannot deliver.
  std::map<TableName, Obstacle> left_out;
  // What a run would create or change in the source, as a sentence each.
  std::vector<std::string> steps;
  // The pipeline cannot run while there are any.
  std::vector<Obstacle> obstacles;
};

// Gets one value for each of the table's columns, valid during the call.
using RowVisitor = std::function<absl::Status(std::span<const Value>)>;

// One consistent read of the source. It goes on showing the same moment while
// the application writes.
class SourceRead {
 public:
  virtual ~SourceRead() = default;

  // Visits the table's rows as the source has them. If the table was altered or
  // truncated since the read began, this fails with sql::IsBusy.
  // REQUIRES: the table is followed.
  virtual absl::Status Read(const Table& table, const RowVisitor& visit) = 0;
};

// A source database, and one way of finding its changes. After any error, open
// it again.
class Source {
 public:
  virtual ~Source() = default;

  // For catalog queries and for looking at values, outside any transaction.
  // Null if the source is no database. The type of each of its columns is then
  // that of a field.
  virtual sql::Connection* database() = 0;

  // Changes nothing. `position` and `tables` are what the pipeline remembers,
  // and are empty before its first run.
  virtual absl::StatusOr<SourceReport> Inspect(const std::string& position,
                                               const Tables& tables) = 0;

  // The next three set the source up, follow changes of its catalog with
  // DefineTables, and queue rows. Whenever the subscription can open a request,
  // its DataSources hold a state that the source once had.

  // Queues changes as they come, until turn.Check() fails.
  virtual absl::Status Follow(Turn& turn) = 0;
  // Queues all that was committed before the call.
  virtual absl::Status CatchUp(Turn& turn) = 0;
  // Does the same, and returns a read of exactly the moment up to which it has
  // queued. The source must outlive the read, but the turn need not.
  virtual absl::StatusOr<std::unique_ptr<SourceRead>> CatchUpAndRead(
      Turn& turn) = 0;

  // Removes all that the pipeline has created in the source, whatever it
  // remembers. Returns a sentence for each thing that it removed.
  virtual absl::StatusOr<std::vector<std::string>> Remove() = 0;
};

// Each connects to the pipeline's source. `context` must outlive the result.
absl::StatusOr<std::unique_ptr<Source>> OpenLogSource(const Context& context);
absl::StatusOr<std::unique_ptr<Source>> OpenPolledSource(
    const Context& context);
std::unique_ptr<Source> OpenODataSource(const Context& context);

}  // namespace deltaq::pipeline
