#include "server/format/definition.h"

#include <algorithm>
#include <map>

#include "base/check.h"
#include "base/try.h"
#include "server/format/parse.h"

namespace deltaq::server {
namespace {

stored::Field FieldToStored(const Field& field, uint32_t id) {
  stored::Field stored;
  stored.set_id(id);
  stored.set_name(field.name);
  stored.set_type(field.type.ToString());
  stored.set_key(field.key);
  stored.set_key_figure(field.key_figure);
  stored.set_selection(field.selection);
  stored.set_hidden(field.hidden);
  stored.set_inversion(field.inversion);
  stored.set_unit(field.unit);
  stored.mutable_aliases()->Assign(field.aliases.begin(), field.aliases.end());
  stored.set_description(field.description);
  stored.set_renamed_from(field.renamed_from);
  stored.set_native_type(field.native_type);
  return stored;
}

absl::StatusOr<SchemaPtr> SchemaFromStored(
    const stored::Definition::Schema& stored) {
  std::vector<Field> fields;
  for (const stored::Field& field : stored.fields()) {
    DQ_ASSIGN(const FieldType type, FieldType::Parse(field.type()));
    fields.push_back(
        {.name = field.name(),
         .type = type,
         .key = field.key(),
         .key_figure = field.key_figure(),
         .selection = field.selection(),
         .hidden = field.hidden(),
         .inversion = field.inversion(),
         .unit = field.unit(),
         .aliases = {field.aliases().begin(), field.aliases().end()},
         .description = field.description(),
         .renamed_from = field.renamed_from(),
         .native_type = field.native_type()});
  }
  return std::make_shared<const Schema>(std::move(fields));
}

// Format 1 could not rename, so it numbers fields as their names first appear.
std::vector<std::vector<uint32_t>> FieldIdsOf(
    const stored::Definition& stored) {
  std::map<std::string, uint32_t> id_of_name;
  std::vector<std::vector<uint32_t>> ids;
  for (const stored::Definition::Schema& version : stored.schemas()) {
    ids.emplace_back();
    for (const stored::Field& field : version.fields()) {
      ids.back().push_back(
          field.id() != 0
              ? field.id()
              : id_of_name.emplace(field.name(), id_of_name.size() + 1)
                    .first->second);
    }
  }
  return ids;
}

}  // namespace

absl::StatusOr<SchemaPtr> Definition::SchemaOf(uint32_t schema_version) const {
  if (schema_version == 0 || schema_version > version()) {
    return Damaged(name() + " has records of an unknown schema");
  }
  return schemas[schema_version - 1];
}

std::vector<FieldOrigin> Definition::Origins(uint32_t from, uint32_t to) const {
  DQ_CHECK(0 < from && from <= to && to <= version(),
           "fields are traced back to an earlier schema");
  const std::vector<uint32_t>& wanted = field_ids[to - 1];
  std::map<uint32_t, size_t> index_of_id;
  for (size_t i = 0; i < wanted.size(); ++i) {
    index_of_id[wanted[i]] = i;
  }
  std::vector<FieldOrigin> origins(wanted.size());
  for (uint32_t step = from; step <= to; ++step) {
    const Schema& fields = *schemas[step - 1];
    for (size_t i = 0; i < fields.size(); ++i) {
      const auto found = index_of_id.find(field_ids[step - 1][i]);
      if (found == index_of_id.end()) {
        continue;
      }
      FieldOrigin& origin = origins[found->second];
      if (step == from) {
        origin = {.index = i, .types = {fields[i].type}};
      } else if (origin.index && origin.types.back() != fields[i].type) {
        origin.types.push_back(fields[i].type);
      }
    }
  }
  return origins;
}

RecordBatch Definition::Convert(RecordBatch records, uint32_t from,
                                uint32_t to) const {
  if (from == to) {
    return records;
  }
  DQ_CHECK(from > replaced_schemas || to <= replaced_schemas,
           "no record outlives a refill");
  return Conform(std::move(records), schemas[to - 1], Origins(from, to));
}

void Definition::AddSchema(const std::vector<Field>& fields,
                           const FieldMatches& matches) {
  uint32_t last_id = 0;
  for (const std::vector<uint32_t>& ids : field_ids) {
    last_id = std::max(last_id, std::ranges::max(ids));
  }
  std::vector<uint32_t> ids;
  for (const std::optional<size_t>& match : matches) {
    ids.push_back(match ? field_ids.back()[*match] : ++last_id);
  }
  schemas.push_back(std::make_shared<const Schema>(fields));
  field_ids.push_back(std::move(ids));
}

stored::Definition ToStored(const Definition& definition) {
  const DataSource& source = definition.source;
  stored::Definition stored;
  stored.set_id(Number(definition.id));
  stored.set_name(source.name);
  stored.set_description(source.description);
  stored.set_kind(Number(source.kind));
  stored.set_process(source.process);
  for (size_t version = 0; version < definition.schemas.size(); ++version) {
    const Schema& schema = *definition.schemas[version];
    stored::Definition::Schema& fields = *stored.add_schemas();
    for (size_t i = 0; i < schema.size(); ++i) {
      *fields.add_fields() =
          FieldToStored(schema[i], definition.field_ids[version][i]);
    }
  }
  stored.set_replaced_schemas(definition.replaced_schemas);
  stored.set_created_after(Number(definition.created_after));
  stored.set_keep_state(source.keep_state);
  stored.set_awaits_setup(source.awaits_setup);
  stored.set_update_mode(Number(source.update_mode));
  stored.set_collect_every(absl::ToInt64Microseconds(source.collect_every));
  stored.set_on_mismatch(Number(source.on_mismatch));
  stored.set_retention(absl::ToInt64Microseconds(source.retention));
  stored.set_max_delete_percent(source.max_delete_percent);
  stored.mutable_file()->insert(source.file.begin(), source.file.end());
  stored.set_refuses_repeated_keys(source.on_repeated_key ==
                                   OnRepeatedKey::kRefuse);
  return stored;
}

absl::StatusOr<DefinitionPtr> FromStored(const stored::Definition& stored) {
  Definition definition{.id = SourceId{stored.id()},
                        .process = FindProcess(stored.process()),
                        .field_ids = FieldIdsOf(stored),
                        .replaced_schemas = stored.replaced_schemas(),
                        .created_after = Position{stored.created_after()}};
  for (const stored::Definition::Schema& version : stored.schemas()) {
    DQ_ASSIGN(definition.schemas.emplace_back(), SchemaFromStored(version));
  }
  if (definition.process == nullptr || definition.schemas.empty()) {
    return Damaged("the definition of " + stored.name() + " is incomplete");
  }
  definition.source = {
      .name = stored.name(),
      .description = stored.description(),
      .kind = static_cast<SourceKind>(stored.kind()),
      .process = stored.process(),
      .fields = definition.schema()->fields(),
      .keep_state = stored.keep_state(),
      .awaits_setup = stored.awaits_setup(),
      .update_mode = static_cast<UpdateMode>(stored.update_mode()),
      .collect_every = absl::Microseconds(stored.collect_every()),
      .on_mismatch = static_cast<OnMismatch>(stored.on_mismatch()),
      .retention = absl::Microseconds(stored.retention()),
      .max_delete_percent = stored.max_delete_percent(),
      .file = {stored.file().begin(), stored.file().end()},
      .on_repeated_key = stored.refuses_repeated_keys() ? OnRepeatedKey::kRefuse
                                                        : OnRepeatedKey::kLast};
  return std::make_shared<const Definition>(std::move(definition));
}

StoredRanges ToStored(const std::vector<Range>& ranges) {
  StoredRanges stored;
  for (const Range& range : ranges) {
    stored::Range& row = *stored.Add();
    row.set_field(range.field);
    row.set_sign(Number(range.sign));
    row.set_option(Number(range.option));
    row.set_low(range.low);
    row.set_high(range.high);
  }
  return stored;
}

std::vector<Range> FromStored(const StoredRanges& stored) {
  std::vector<Range> ranges;
  for (const stored::Range& row : stored) {
    ranges.push_back({.field = row.field(),
                      .sign = static_cast<Range::Sign>(row.sign()),
                      .option = static_cast<Range::Option>(row.option()),
                      .low = row.low(),
                      .high = row.high()});
  }
  return ranges;
}

stored::Subscription::Source ToStored(const SubscribedSource& subscribed) {
  stored::Subscription::Source stored;
  stored.set_source(subscribed.source);
  stored.set_images(Number(subscribed.images));
  stored.mutable_fields()->Assign(subscribed.fields.begin(),
                                  subscribed.fields.end());
  *stored.mutable_selections() = ToStored(subscribed.selections);
  stored.mutable_hashed_fields()->Assign(subscribed.hashed_fields.begin(),
                                         subscribed.hashed_fields.end());
  stored.set_hash_key(subscribed.hash_key);
  return stored;
}

SubscribedSource FromStored(const stored::Subscription::Source& stored) {
  return {.source = stored.source(),
          .images = static_cast<ImageForm>(stored.images()),
          .fields = {stored.fields().begin(), stored.fields().end()},
          .selections = FromStored(stored.selections()),
          .hashed_fields = {stored.hashed_fields().begin(),
                            stored.hashed_fields().end()},
          .hash_key = stored.hash_key()};
}

stored::Subscription ToStored(const Subscription& subscription) {
  stored::Subscription stored;
  stored.set_name(subscription.name);
  for (const SubscribedSource& subscribed : subscription.sources) {
    *stored.add_sources() = ToStored(subscribed);
  }
  return stored;
}

Subscription FromStored(const stored::Subscription& stored) {
  Subscription subscription{.name = stored.name()};
  for (const stored::Subscription::Source& subscribed : stored.sources()) {
    subscription.sources.push_back(FromStored(subscribed));
  }
  return subscription;
}

}  // namespace deltaq::server
