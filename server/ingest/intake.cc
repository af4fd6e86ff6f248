#include "server/ingest/intake.h"

#include <xxhash.h>

#include <algorithm>
#include <map>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/arrow/importer.h"
#include "model/batch/unchanged.h"
#include "model/codec/package.h"
#include "model/wire/wire.h"
#include "server/format/row.h"

namespace deltaq::server {
namespace {

uint64_t Hash(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

// A seed for each field of a schema. It comes from the field's first name, so a
// rename does not change it.
std::vector<uint64_t> FieldSeeds(const Definition& definition,
                                 uint32_t version) {
  std::map<uint32_t, std::string_view> first_names;
  for (uint32_t earlier = 0; earlier < version; ++earlier) {
    const Schema& schema = *definition.schemas[earlier];
    for (size_t i = 0; i < schema.size(); ++i) {
      first_names.try_emplace(definition.field_ids[earlier][i], schema[i].name);
    }
  }
  std::vector<uint64_t> seeds;
  for (const uint32_t id : definition.field_ids[version - 1]) {
    seeds.push_back(Hash(first_names.at(id), 0));
  }
  return seeds;
}

// Receipts store this hash, so it is part of the format. A record's is a sum
// over its values that are not null, which fields added later do not change.
uint64_t HashRecords(const RecordBatch& records,
                     const std::vector<uint64_t>& seeds, uint64_t hash) {
  std::string encoded;
  for (size_t i = 0; i < records.size(); ++i) {
    uint64_t sum = static_cast<unsigned char>(records.mode(i));
    for (size_t field = 0; field < seeds.size(); ++field) {
      if (const Value value = records.value(i, field); !IsNull(value)) {
        EncodeValues({&value, 1}, encoded);
        sum += Hash(encoded, seeds[field]);
      } else if (const ValueSource source = SourceOfValue(records, i, field);
                 source != ValueSource::kRecord) {
        sum += XXH3_64bits_withSeed(&source, sizeof source, ~seeds[field]);
      }
    }
    hash = XXH3_64bits_withSeed(&sum, sizeof sum, hash);
  }
  return hash;
}

}  // namespace

DecodedSize MeasureRecords(const v1::Records& records,
                           const Definition& definition) {
  // Even a null takes a slot, and fields that the producer left out are null.
  constexpr size_t kSlotBytes = 8;
  const size_t fields = definition.schema()->size();
  if (records.has_rows()) {
    const size_t values = records.rows().rows_size() * fields;
    return {records.rows().ByteSizeLong() + values * kSlotBytes, values};
  }
  const PackageSize size =
      records.has_arrow()
          ? arrow::Measure(records.arrow(), *definition.schema())
          : MeasurePackage(records.columns().package()).value_or(PackageSize{});
  const size_t values = size.records * fields;
  return {std::max(size.bytes, values * kSlotBytes), values};
}

absl::Status CheckMessageSize(const DecodedSize& size, const Limits& limits) {
  const size_t limit = size.values <= kMaxValuesOfLargeMessage
                           ? limits.max_large_message_bytes
                           : limits.max_message_bytes;
  if (size.bytes <= limit) {
    return absl::OkStatus();
  }
  return Error(Reason::kLimitExceeded,
               fmt::format("the message's records take {} bytes when decoded, "
                           "over the limit of {} (max_message_bytes); upload "
                           "them in smaller packages",
                           size.bytes, limit));
}

Intake::Intake(DefinitionPtr definition, const Limits& limits, Options options)
    : definition_(std::move(definition)),
      check_({.source = definition_->name(),
              .process = definition_->process,
              .whole_content = options.content == Content::kWhole,
              .keeps_state = definition_->source.keep_state,
              .max_record_bytes = limits.max_record_bytes,
              .max_held_bytes = limits.max_held_bytes()}),
      hashed_(options.hashed),
      hash_(hashed_ ? Hash(definition_->name(),
                           static_cast<uint64_t>(options.content))
                    : 0) {}

void Intake::AddToHash(const RecordBatch& records, uint32_t version) {
  if (hashed_) {
    hash_ = HashRecords(records, FieldSeeds(*definition_, version), hash_);
  }
}

absl::StatusOr<Intake::Checked> Intake::Decode(v1::Records records) {
  const SchemaPtr& latest = definition_->schema();
  if (!records.has_columns()) {
    const uint64_t earlier =
        check_.records() + (added_ ? added_->records.size() : 0);
    const std::string& source = definition_->name();
    DQ_ASSIGN(RecordBatch batch,
              records.has_arrow()
                  ? arrow::Import(records.arrow(), latest, source, earlier)
                  : FromRows(records.rows(), latest, source, earlier));
    AddToHash(batch, definition_->version());
    return Checked{std::move(batch)};
  }
  v1::Columns& columns = *records.mutable_columns();
  uint32_t version = definition_->version();
  while (version > definition_->replaced_schemas &&
         definition_->schemas[version - 1]->id() != columns.schema_id()) {
    --version;
  }
  if (version == definition_->replaced_schemas) {
    return Error(
        Reason::kUnknownSchema,
        fmt::format("the records have fields that {} has never had, or had "
                    "before a refill; "
                    "describe the DataSource again, and build them anew",
                    definition_->name()));
  }
  RecordBatch batch(definition_->schemas[version - 1]);
  DQ_TRY(DecodePackage(columns.package(), batch));
  AddToHash(batch, version);
  if (version != definition_->version()) {
    return Checked{definition_->Convert(std::move(batch), version,
                                        definition_->version())};
  }
  return Checked{std::move(batch), std::move(*columns.mutable_package())};
}

absl::Status Intake::Add(v1::Records records) {
  DQ_ASSIGN(Checked decoded, Decode(std::move(records)));
  if (!added_) {
    added_ = std::move(decoded);
  } else {
    added_->records.Append(decoded.records, 0, decoded.records.size());
    added_->package.clear();
  }
  return absl::OkStatus();
}

absl::StatusOr<Intake::Checked> Intake::Take() {
  if (!added_) {
    return Checked{RecordBatch(definition_->schema())};
  }
  Checked taken = *std::move(added_);
  added_.reset();
  DQ_ASSIGN(const bool changed, check_.Add(taken.records));
  if (changed) {
    taken.package.clear();
  }
  return taken;
}

}  // namespace deltaq::server
