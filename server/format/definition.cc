#include "server/format/definition.h"

#include "base/try.h"
#include "server/format/parse.h"

namespace deltaq::server {
namespace {

stored::Field FieldToStored(const Field& field) {
  stored::Field stored;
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
         .description = field.description()});
  }
  return std::make_shared<const Schema>(std::move(fields));
}

}  // namespace

absl::StatusOr<SchemaPtr> Definition::SchemaOf(uint32_t schema_version) const {
  if (schema_version == 0 || schema_version > version()) {
    return Damaged(name() + " has records of an unknown schema");
  }
  return schemas[schema_version - 1];
}

stored::Definition ToStored(const Definition& definition) {
  const DataSource& source = definition.source;
  stored::Definition stored;
  stored.set_id(Number(definition.id));
  stored.set_name(source.name);
  stored.set_description(source.description);
  stored.set_kind(Number(source.kind));
  stored.set_process(source.process);
  for (const SchemaPtr& schema : definition.schemas) {
    stored::Definition::Schema& version = *stored.add_schemas();
    for (const Field& field : schema->fields()) {
      *version.add_fields() = FieldToStored(field);
    }
  }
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
                        .process = FindProcess(stored.process())};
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

stored::Subscription ToStored(const Subscription& subscription) {
  stored::Subscription stored;
  stored.set_name(subscription.name);
  for (const SubscribedSource& source : subscription.sources) {
    stored::Subscription::Source& part = *stored.add_sources();
    part.set_source(source.source);
    part.set_images(Number(source.images));
    part.mutable_fields()->Assign(source.fields.begin(), source.fields.end());
    *part.mutable_selections() = ToStored(source.selections);
  }
  return stored;
}

Subscription FromStored(const stored::Subscription& stored) {
  Subscription subscription{.name = stored.name()};
  for (const stored::Subscription::Source& part : stored.sources()) {
    subscription.sources.push_back(
        {.source = part.source(),
         .images = static_cast<ImageForm>(part.images()),
         .fields = {part.fields().begin(), part.fields().end()},
         .selections = FromStored(part.selections())});
  }
  return subscription;
}

}  // namespace deltaq::server
