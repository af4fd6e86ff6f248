#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/load/tables/bookkeeping.h"
#include "client/load/tables/layout.h"
#include "client/load/tables/writer.h"
#include "deltaq/target.h"

namespace deltaq::load {

// Where one DataSource is loaded to.
struct Destination {
  std::string table;
  TargetKind kind = TargetKind::kDso;
};

// A row's fields as FormatValue writes them, with nullopt for null.
using CanonicalRow = std::vector<std::optional<std::string>>;

// A subscription's tables in one database. It connects when first used, and
// again after it has lost its connection.
class SqlTarget final : public Target {
 public:
  // The keys of `destinations` are the names of DataSources.
  SqlTarget(std::string url, Subscriber subscriber,
            std::map<std::string, Destination> destinations);
  ~SqlTarget() override;

  absl::StatusOr<TargetKind> KindOf(const std::string& source) const override;
  absl::Status Prepare(const SourceViews& views,
                       std::optional<RequestId> init) override;
  absl::StatusOr<std::optional<v1::Checkpoint>> Begin() override;
  absl::Status Start(const v1::Request& request) override;
  absl::Status Merge(const v1::SourceView& view,
                     const NetChanges& changes) override;
  absl::Status Append(const v1::SourceView& view,
                      const RecordBatch& records) override;
  absl::Status Commit() override;
  void Rollback() override;
  bool IsTransient(const absl::Status& status) const override;

  // Passes each row of a DataSource's table to `visit`. A cell that is not a
  // value of its field comes as the database has it. REQUIRES: Prepare and
  // Begin have succeeded.
  absl::Status Scan(
      const std::string& source,
      const std::function<absl::Status(const CanonicalRow&)>& visit);

 private:
  absl::Status Connect();
  absl::Status ChangeSchema(const std::function<absl::Status()>& change);
  absl::Status PrepareTables(const SourceViews& views,
                             std::optional<RequestId> init);
  // Calls RecheckTable. After an error, the next Prepare looks at every table
  // again.
  absl::StatusOr<sql::TableInfo> Recheck(const Layout& layout);
  // Makes `writer_` the writer of this DataSource's table.
  absl::Status WriteTo(const std::string& source);
  absl::Status FinishWriting();

  const std::string url_;
  const Subscriber subscriber_;
  const std::map<std::string, Destination> destinations_;

  std::unique_ptr<sql::Connection> db_;
  bool has_connected_ = false;
  // The views and the init that `layouts_` were last prepared for.
  std::string prepared_;
  std::map<std::string, Layout> layouts_;

  std::unique_ptr<Writer> writer_;
  // The DataSource that `writer_` is for.
  std::string writing_;
  Origin origin_;
};

}  // namespace deltaq::load
