#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/pipeline/polled/catalog.h"

namespace deltaq::pipeline::polled {

// Connects to the pipeline's source.
absl::StatusOr<std::unique_ptr<sql::Connection>> OpenDatabase(
    const Pipeline& pipeline);

// One consistent read, as far as the database has those.
//
// Where a read keeps the application from committing, the rows that are wanted
// are set aside in temporary tables. The lock is then gone before anything
// waits for the server.
class Moment {
 public:
  // Both arguments must outlive the result.
  static absl::StatusOr<Moment> Begin(sql::Connection& database,
                                      Catalog& catalog);

  const Stamps& stamps() const { return stamps_; }
  bool blocks_writers() const { return blocks_writers_; }

  // Copies some columns of `rows`, a statement from its FROM on that gives them
  // the alias r. Returns the name of the copy. REQUIRES: blocks_writers().
  absl::StatusOr<std::string> SetAside(const std::vector<std::string>& columns,
                                       const std::string& rows);
  // Ends the read, and keeps what was set aside. It fails as busy if the read
  // has not seen one state after all.
  absl::Status End();
  // Drops what was set aside. REQUIRES: End has been called.
  absl::Status DropCopies();

 private:
  explicit Moment(sql::Connection& database) : database_(&database) {}

  sql::Connection* database_;
  std::optional<sql::Transaction> read_;
  Stamps stamps_;
  bool blocks_writers_ = false;
  size_t copies_ = 0;
};

}  // namespace deltaq::pipeline::polled
