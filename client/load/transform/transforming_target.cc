#include "client/load/transform/transforming_target.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/check.h"
#include "base/try.h"
#include "client/load/transform/error_stack.h"
#include "deltaq/consumer.h"
#include "fmt/format.h"
#include "model/rules/stamps.h"

namespace deltaq::load {
namespace {

SqlTargetOptions WithErrorsTables(SqlTargetOptions options,
                                  const TargetRules& rules) {
  DQ_CHECK(!rules.others.sets_aside, "an errors table needs a destination");
  for (const auto& [source, of_source] : rules.by_source) {
    if (of_source.sets_aside) {
      const Destination& destination = options.destinations.at(source);
      options.destinations[ErrorsViewName(source)] = {
          .table = destination.table + "_errors",
          .schema = destination.schema,
          .source = source};
    }
  }
  return options;
}

}  // namespace

TransformingTarget::TransformingTarget(SqlTargetOptions options,
                                       TargetRules rules)
    : rules_(std::move(rules)),
      tables_(WithErrorsTables(std::move(options), rules_)) {}

const Rules& TransformingTarget::RulesOf(const std::string& source) const {
  const auto found = rules_.by_source.find(source);
  return found == rules_.by_source.end() ? rules_.others : found->second;
}

bool TransformingTarget::NeedsMapping(const std::string& source) const {
  return !RulesOf(source).empty() ||
         KindOf(source).value_or(TargetKind::kDso) == TargetKind::kHistory;
}

bool TransformingTarget::IsPlain(const SourceViews& views) const {
  return std::ranges::none_of(views, [this](const v1::SourceView& view) {
    return NeedsMapping(view.source());
  });
}

const v1::SourceView* TransformingTarget::LookedUp(
    const Lookup& lookup, const SourceViews& views) const {
  auto found = std::ranges::find(views, lookup.table, &v1::SourceView::source);
  if (found == views.end()) {
    found = std::ranges::find(views, lookup.table,
                              [this](const v1::SourceView& view) {
                                return tables_.DestinationOf(view.source())
                                    .value_or(Destination())
                                    .table;
                              });
  }
  return found == views.end() ? nullptr : &*found;
}

absl::StatusOr<std::vector<const v1::SourceView*>>
TransformingTarget::OrderForLookups(const SourceViews& views) const {
  struct Need {
    const v1::SourceView* reader;
    const v1::SourceView* read;
    const ColumnRule* rule;
  };
  std::vector<Need> needs;
  for (const v1::SourceView& view : views) {
    for (const ColumnRule& rule : RulesOf(view.source()).columns) {
      if (const auto* read =
              rule.lookup ? LookedUp(*rule.lookup, views) : nullptr) {
        needs.push_back({&view, read, &rule});
      }
    }
  }
  std::vector<const v1::SourceView*> order;
  while (!needs.empty()) {
    const auto ready = std::ranges::find_if(needs, [&needs](const Need& need) {
      return std::ranges::count(needs, need.read, &Need::reader) == 0;
    });
    if (ready == needs.end()) {
      return needs.front().rule->place.Problem(
          "a table cannot look up itself, not even by way of others. Use a "
          "view");
    }
    order.push_back(ready->read);
    std::erase_if(needs, [&order](const Need& need) {
      return need.read == order.back();
    });
  }
  return order;
}

absl::Status TransformingTarget::Map(const SourceViews& views) {
  std::string bytes;
  if (!IsPlain(views)) {
    for (const v1::SourceView& view : views) {
      view.AppendToString(&bytes);
    }
  }
  if (!bytes.empty() && bytes == mapped_bytes_) {
    return absl::OkStatus();
  }
  mapped_bytes_.clear();
  mappings_.clear();
  table_views_.Clear();
  if (bytes.empty()) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const std::vector<const v1::SourceView*> looked_up,
            OrderForLookups(views));
  for (const v1::SourceView* view : looked_up) {
    DQ_TRY(MapOne(*view, views));
  }
  for (const v1::SourceView& view : views) {
    DQ_TRY(MapOne(view, views));
    const auto mapping = mappings_.find(view.source());
    *table_views_.Add() =
        mapping == mappings_.end() ? view : mapping->second->table_view;
    if (RulesOf(view.source()).sets_aside) {
      *table_views_.Add() = ErrorsViewOf(*mapping->second);
    }
  }
  mapped_bytes_ = std::move(bytes);
  return absl::OkStatus();
}

absl::Status TransformingTarget::MapOne(const v1::SourceView& view,
                                        const SourceViews& views) {
  const std::string& source = view.source();
  if (!NeedsMapping(source) || mappings_.contains(source)) {
    return absl::OkStatus();
  }
  const Rules& rules = RulesOf(source);
  DQ_ASSIGN(const TargetKind kind, KindOf(source));
  DQ_ASSIGN(sql::Connection* const db, tables_.Session());
  DQ_ASSIGN(Mapping mapping,
            Mapping::Make(rules, view, kind, [&](const ColumnRule& rule) {
              return FindLookupTable(rule, views);
            }));
  if ((mapping.computes() || rules.sets_aside) &&
      db->dialect().product() == sql::Product::kUnknown) {
    return rules.place.Problem(
        "in this database, rules can only rename and leave out fields. The "
        "others need PostgreSQL, SQLite or MariaDB");
  }
  if (mapping.computes()) {
    DQ_ASSIGN(Evaluator evaluator,
              Evaluator::Make(*db, mapping, Evaluator::Lookups::kRead));
    DQ_TRY(evaluator.CheckExpressions());
  }
  DQ_TRY(tables_.SetVariant(source, mapping.variant));
  if (rules.sets_aside) {
    DQ_TRY(tables_.SetVariant(ErrorsViewName(source), "errors"));
  }
  mappings_[source] = std::make_shared<const Mapping>(std::move(mapping));
  return absl::OkStatus();
}

absl::StatusOr<LookupTable> TransformingTarget::FindLookupTable(
    const ColumnRule& rule, const SourceViews& views) {
  if (const v1::SourceView* view = LookedUp(*rule.lookup, views)) {
    return FindOwnLookupTable(rule, *view);
  }
  DQ_ASSIGN(sql::Connection* const db, tables_.Session());
  const std::string& name = rule.lookup->table;
  LookupTable table{.name = {name}};
  if (const size_t point = name.find('.');
      point != std::string::npos &&
      db->dialect().traits().reaches_other_schemas) {
    table.name = {name.substr(point + 1), name.substr(0, point)};
  }
  DQ_ASSIGN(const auto columns, db->dialect().ListColumns(*db, table.name));
  if (columns.empty()) {
    return rule.place.Problem(
        fmt::format("{} is neither a DataSource of the subscription nor a "
                    "table of the target",
                    name));
  }
  std::vector<Field> fields;
  fields.reserve(columns.size());
  for (const sql::ResultColumn& column : columns) {
    fields.push_back({column.name, column.type.value_or(FieldType())});
  }
  table.schema = std::make_shared<const Schema>(std::move(fields));
  return table;
}

absl::StatusOr<LookupTable> TransformingTarget::FindOwnLookupTable(
    const ColumnRule& rule, const v1::SourceView& view) {
  DQ_ASSIGN(const Destination destination,
            tables_.DestinationOf(view.source()));
  if (!HasKey(destination.kind)) {
    return rule.place.Problem(fmt::format(
        "{} loads as {}, which holds records and not rows. Load it as dso",
        view.source(), KindName(destination.kind)));
  }
  const auto mapping = mappings_.find(view.source());
  DQ_ASSIGN(SchemaPtr schema,
            SchemaOf(mapping == mappings_.end() ? view
                                                : mapping->second->table_view));
  return LookupTable{tables_.TableOf(destination), std::move(schema)};
}

absl::Status TransformingTarget::Prepare(const SourceViews& views,
                                         std::optional<RequestId> init) {
  DQ_TRY(Map(views));
  return tables_.Prepare(mappings_.empty() ? views : table_views_, init);
}

absl::Status TransformingTarget::Start(const v1::Request& request) {
  DQ_TRY(Map(request.sources()));
  if (mappings_.empty()) {
    return tables_.Start(request);
  }
  for (const auto& [source, mapping] : mappings_) {
    if (mapping->IsOutdatedByChange()) {
      return OutdatedByChange(source);
    }
  }
  v1::Request for_tables = request;
  *for_tables.mutable_sources() = table_views_;
  DQ_TRY(tables_.Start(for_tables));
  for (const auto& [source, mapping] : mappings_) {
    DQ_ASSIGN(TableLoad load, TableLoad::Start(tables_, mapping, request));
    loads_.emplace(source, std::move(load));
  }
  return absl::OkStatus();
}

ReadOptions TransformingTarget::ReadOptionsFor(const SourceViews& views) const {
  ReadOptions options;
  if (IsPlain(views)) {
    return options;
  }
  options.stamps =
      std::ranges::any_of(views, [this](const v1::SourceView& view) {
        const Rules& rules = RulesOf(view.source());
        return rules.keeps_position || rules.marks_deleted ||
               KindOf(view.source()).value_or(TargetKind::kDso) ==
                   TargetKind::kHistory;
      });
  // Prepare reports the error.
  if (const auto order = OrderForLookups(views); order.ok()) {
    for (const v1::SourceView* view : *order) {
      options.first_sources.push_back(view->source());
    }
  }
  return options;
}

absl::Status TransformingTarget::TakeRecords(const v1::SourceView& view,
                                             const RecordBatch& records) {
  if (const auto load = loads_.find(view.source()); load != loads_.end()) {
    return load->second.Take(records);
  }
  const bool has_stamps =
      records.schema().size() > static_cast<size_t>(view.fields_size());
  return has_stamps ? tables_.TakeRecords(view, WithoutStamps(records))
                    : tables_.TakeRecords(view, records);
}

absl::Status TransformingTarget::Commit() {
  loads_.clear();
  return tables_.Commit();
}

void TransformingTarget::Rollback() {
  loads_.clear();
  tables_.Rollback();
}

absl::StatusOr<std::map<std::string, uint64_t>>
TransformingTarget::CountSetAside() {
  std::map<std::string, uint64_t> counts;
  for (const auto& [source, mapping] : mappings_) {
    if (!mapping->rules->sets_aside) {
      continue;
    }
    DQ_ASSIGN(sql::Connection* const db, tables_.Session());
    DQ_ASSIGN(const Destination errors,
              tables_.DestinationOf(ErrorsViewName(source)));
    DQ_ASSIGN(const auto rows,
              db->Fetch("SELECT COUNT(*) FROM " +
                        QuoteTable(*db, tables_.TableOf(errors))));
    if (uint64_t count = 0;
        absl::SimpleAtoi(rows.at(0).at(0).value_or(""), &count) && count != 0) {
      counts[source] = count;
    }
  }
  return counts;
}

absl::StatusOr<std::optional<v1::Checkpoint>> TransformingTarget::BeginRead(
    const SourceViews& views) {
  DQ_TRY(Map(views));
  return tables_.BeginRead(mappings_.empty() ? views : table_views_);
}

absl::StatusOr<ComparedTable> TransformingTarget::Compared(
    const v1::SourceView& view) {
  DQ_ASSIGN(const TargetKind kind, KindOf(view.source()));
  const auto found = mappings_.find(view.source());
  const auto mapping = found == mappings_.end() ? nullptr : found->second;
  const bool computes = mapping && mapping->computes();
  if (computes && !comparing_session_) {
    DQ_ASSIGN(comparing_session_, tables_.OpenSession({}));
  }
  return ComparedTable(tables_, view, kind, mapping,
                       computes ? comparing_session_ : nullptr);
}

}  // namespace deltaq::load
