#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/data_source.h"
#include "deltaq/process.h"
#include "deltaq/subscription.h"
#include "model/rules/definition_changes.h"
#include "server/format/keys.h"
#include "server/format/stored.pb.h"

namespace deltaq::server {

// A DataSource with every schema that it has had.
struct Definition {
  const std::string& name() const { return source.name; }
  const SchemaPtr& schema() const { return schemas.back(); }
  uint32_t version() const { return schemas.size(); }
  absl::StatusOr<SchemaPtr> SchemaOf(uint32_t schema_version) const;

  // Where each field of one version lies in an earlier or the same version.
  // REQUIRES: both versions exist.
  std::vector<FieldOrigin> Origins(uint32_t from, uint32_t to) const;

  // Returns records of one version under a later or the same version.
  // REQUIRES: both versions exist, and no refill lies between them.
  RecordBatch Convert(RecordBatch records, uint32_t from, uint32_t to) const;

  // Makes these fields the latest schema.
  void AddSchema(const std::vector<Field>& fields, const FieldMatches& matches);

  SourceId id{};
  DataSource source;
  const Process* process = nullptr;
  // Version 1 first.
  std::vector<SchemaPtr> schemas;
  // For each schema, the ids by which its fields are known through renames.
  std::vector<std::vector<uint32_t>> field_ids;
  // This many of the first schemas belong to content that a refill replaced.
  uint32_t replaced_schemas = 0;
  // The head when the DataSource was created, or last emptied for a refill.
  Position created_after{};
};

using DefinitionPtr = std::shared_ptr<const Definition>;
using DefinitionsById = std::map<SourceId, DefinitionPtr>;
using StoredRanges = google::protobuf::RepeatedPtrField<stored::Range>;

stored::Definition ToStored(const Definition& definition);
stored::Subscription ToStored(const Subscription& subscription);
stored::Subscription::Source ToStored(const SubscribedSource& subscribed);
StoredRanges ToStored(const std::vector<Range>& ranges);

absl::StatusOr<DefinitionPtr> FromStored(const stored::Definition& stored);
Subscription FromStored(const stored::Subscription& stored);
SubscribedSource FromStored(const stored::Subscription::Source& stored);
std::vector<Range> FromStored(const StoredRanges& stored);

}  // namespace deltaq::server
