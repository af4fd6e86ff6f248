#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/data_source.h"
#include "deltaq/process.h"
#include "deltaq/subscription.h"
#include "server/format/keys.h"
#include "server/format/stored.pb.h"

namespace deltaq::server {

// A DataSource with every schema that it has had.
struct Definition {
  const std::string& name() const { return source.name; }
  const SchemaPtr& schema() const { return schemas.back(); }
  uint32_t version() const { return schemas.size(); }
  absl::StatusOr<SchemaPtr> SchemaOf(uint32_t schema_version) const;

  SourceId id{};
  DataSource source;
  const Process* process = nullptr;
  // Version 1 first.
  std::vector<SchemaPtr> schemas;
};

using DefinitionPtr = std::shared_ptr<const Definition>;
using StoredRanges = google::protobuf::RepeatedPtrField<stored::Range>;

stored::Definition ToStored(const Definition& definition);
stored::Subscription ToStored(const Subscription& subscription);
StoredRanges ToStored(const std::vector<Range>& ranges);

absl::StatusOr<DefinitionPtr> FromStored(const stored::Definition& stored);
Subscription FromStored(const stored::Subscription& stored);
std::vector<Range> FromStored(const StoredRanges& stored);

}  // namespace deltaq::server
