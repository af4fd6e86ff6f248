#include "client/pipeline/polled/moment.h"

#include "base/check.h"
#include "base/try.h"
#include "client/pipeline/postgres/replication.h"
#include "client/sql/dialect.h"
#include "fmt/format.h"

namespace deltaq::pipeline::polled {
namespace {

std::string NameOfCopy(size_t number) {
  return fmt::format("temp.deltaq_rows_{}", number);
}

}  // namespace

absl::StatusOr<std::unique_ptr<sql::Connection>> OpenDatabase(
    const Pipeline& pipeline) {
  DQ_ASSIGN(auto database,
            sql::Open(pipeline.source_url, {.base = pipeline.folder}));
  if (database->dialect().product() == sql::Product::kPostgres) {
    DQ_TRY(SetUpSourceSession(*database));
    // Keys are compared by their types' own operators, which may lie anywhere.
    DQ_TRY(database->Run("RESET search_path"));
  }
  return database;
}

absl::StatusOr<Moment> Moment::Begin(sql::Connection& database,
                                     Catalog& catalog) {
  Moment moment(database);
  if (database.has_consistent_reads()) {
    DQ_ASSIGN(moment.read_,
              sql::Transaction::Begin(database, sql::Access::kConsistentRead));
  }
  DQ_ASSIGN(moment.stamps_, catalog.ReadStamps());
  DQ_ASSIGN(moment.blocks_writers_, catalog.ReadBlocksWriters());
  return moment;
}

absl::StatusOr<std::string> Moment::SetAside(
    const std::vector<std::string>& columns, const std::string& rows) {
  DQ_CHECK(blocks_writers_ && read_, "only an open read of SQLite is copied");
  std::vector<std::string> list;
  list.reserve(columns.size());
  for (const std::string& column : columns) {
    // The plus sign leaves the copy's column without a type that converts.
    list.push_back(fmt::format("+r.{0} AS {0}", database_->Quote(column)));
  }
  std::string name = NameOfCopy(++copies_);
  DQ_TRY(database_->Run(fmt::format("CREATE TABLE {} AS SELECT {} FROM {}",
                                    name, fmt::join(list, ", "), rows)));
  return name;
}

absl::Status Moment::End() {
  if (read_) {
    DQ_TRY(read_->Commit());
    read_.reset();
  }
  return absl::OkStatus();
}

absl::Status Moment::DropCopies() {
  for (; copies_ > 0; --copies_) {
    DQ_TRY(database_->Run("DROP TABLE " + NameOfCopy(copies_)));
  }
  return absl::OkStatus();
}

}  // namespace deltaq::pipeline::polled
