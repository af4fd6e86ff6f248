#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/load/tables/sql_target.h"
#include "client/load/transform/compared_table.h"
#include "client/load/transform/mapping.h"
#include "client/load/transform/table_load.h"

namespace deltaq::load {

struct TargetRules {
  // The keys are the names of DataSources. Each has a destination.
  std::map<std::string, Rules> by_source;
  // For any other DataSource. They set no rows aside.
  Rules others;
};

// A SqlTarget whose tables may have rules, or keep a history. It gives that
// target views and records in the shape of the tables, so tables are created,
// claimed and altered as any others are. A DataSource without either passes
// through as it is.
class TransformingTarget final : public Target {
 public:
  TransformingTarget(SqlTargetOptions options, TargetRules rules);

  absl::StatusOr<TargetKind> KindOf(const std::string& source) const override {
    return tables_.KindOf(source);
  }
  absl::Status Prepare(const SourceViews& views,
                       std::optional<RequestId> init) override;
  absl::StatusOr<std::optional<v1::Checkpoint>> Begin() override {
    return tables_.Begin();
  }
  absl::Status Start(const v1::Request& request) override;
  ReadOptions ReadOptionsFor(const SourceViews& views) const override;
  absl::Status TakeRecords(const v1::SourceView& view,
                           const RecordBatch& records) override;
  absl::Status Commit() override;
  void Rollback() override;
  absl::StatusOr<std::map<std::string, uint64_t>> CountSetAside() override;
  bool IsTransient(const absl::Status& status) const override {
    return tables_.IsTransient(status);
  }
  bool FollowsChanges() const override { return true; }

  // See SqlTarget::BeginRead.
  absl::StatusOr<std::optional<v1::Checkpoint>> BeginRead(
      const SourceViews& views);

  // REQUIRES: BeginRead has succeeded with this view, or else Prepare and Begin
  // have. The target must outlive the result.
  absl::StatusOr<ComparedTable> Compared(const v1::SourceView& view);

 private:
  const Rules& RulesOf(const std::string& source) const;
  bool NeedsMapping(const std::string& source) const;
  // Whether none of the views needs one.
  bool IsPlain(const SourceViews& views) const;
  // Returns the view that a lookup names, by its DataSource or its table, or
  // null.
  const v1::SourceView* LookedUp(const Lookup& lookup,
                                 const SourceViews& views) const;
  // Returns the views that are looked up, each after those that it looks up
  // itself. Fails if there is no such order.
  absl::StatusOr<std::vector<const v1::SourceView*>> OrderForLookups(
      const SourceViews& views) const;

  // Makes `mappings_` and `table_views_` those of `views`.
  absl::Status Map(const SourceViews& views);
  absl::Status MapOne(const v1::SourceView& view, const SourceViews& views);
  absl::StatusOr<LookupTable> FindLookupTable(const ColumnRule& rule,
                                              const SourceViews& views);
  absl::StatusOr<LookupTable> FindOwnLookupTable(const ColumnRule& rule,
                                                 const v1::SourceView& view);

  const TargetRules rules_;
  SqlTarget tables_;

  // The serialized views that were mapped last.
  std::string mapped_bytes_;
  // The keys of these are the names of DataSources.
  std::map<std::string, std::shared_ptr<const Mapping>> mappings_;
  std::map<std::string, TableLoad> loads_;
  // What `tables_` gets: a view for each table, errors tables included.
  SourceViews table_views_;
  // Computes the rules for the source's side of a comparison.
  std::shared_ptr<sql::Connection> comparing_session_;
};

}  // namespace deltaq::load
