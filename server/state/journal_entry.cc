#include "server/state/journal_entry.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "base/check.h"
#include "model/codec/package.h"
#include "model/rules/images.h"
#include "server/format/parse.h"
#include "server/state/row_editor.h"

namespace deltaq::server {
namespace {

absl::Status DamagedJournalEntry() {
  return Damaged("an entry of the state's journal cannot be read");
}

absl::Status AddRowsOfImages(const stored::JournalEntry::Images& images,
                             const Definition& definition, RowList& rows) {
  DQ_ASSIGN(SchemaPtr schema, definition.SchemaOf(images.schema_version()));
  RecordBatch records(std::move(schema));
  if (!DecodePackage(images.package(), records).ok()) {
    return DamagedJournalEntry();
  }
  ApplyFactors(records);
  DQ_ASSIGN(const auto row_keys, RowKeys(definition, records, 0));
  const EncodedRecords encoded(records);
  const Position position{images.position()};
  std::string bytes;
  for (size_t i = 0; i < records.size(); ++i) {
    const RecordMode mode = DeliveredMode(records.mode(i));
    if (mode == RecordMode::kBefore) {
      continue;
    }
    StoredRow row{.as_of = position, .changed = position};
    if (mode != RecordMode::kReverse) {
      row.schema_version = images.schema_version();
      row.values = encoded[i];
    }
    bytes.resize(row.MaxSerializedBytes());
    rows.Add(row_keys[i], {bytes.data(), row.SerializeTo(bytes.data())});
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<JournalEntry> JournalEntry::Parse(
    const std::string& value, const DefinitionsById& definitions) {
  DQ_ASSIGN(auto stored, server::Parse<stored::JournalEntry>(value));
  const auto lists = std::make_shared<std::pair<RowList, RowList>>();
  auto& [of_images, others] = *lists;
  for (const stored::JournalEntry::Images& images : stored.images()) {
    const auto definition = definitions.find(SourceId{images.source_id()});
    if (definition != definitions.end()) {
      DQ_TRY(AddRowsOfImages(images, *definition->second, of_images));
    }
  }
  others = RowList(std::move(*stored.mutable_rows()));
  JournalEntry entry{.memory = lists};
  if (!of_images.AppendTo(entry.rows) || !others.AppendTo(entry.rows)) {
    return DamagedJournalEntry();
  }
  for (const uint32_t source : stored.dropped_states()) {
    entry.dropped_states.push_back(SourceId{source});
  }
  return entry;
}

std::string JournalEntry::Serialize(
    std::vector<stored::JournalEntry::Images> images) const {
  stored::JournalEntry stored;
  absl::flat_hash_set<std::pair<SourceId, Position>> luws_with_images;
  for (stored::JournalEntry::Images& some : images) {
    luws_with_images.emplace(SourceId{some.source_id()},
                             Position{some.position()});
    *stored.add_images() = std::move(some);
  }
  RowList others;
  for (const auto& [key, bytes] : rows) {
    // A LUW that finds nothing to change renews a row's date, and has no image.
    const StoredRow row =
        bytes.empty() ? StoredRow() : StoredRow::Parse(bytes).value();
    if (row.as_of != row.changed ||
        !luws_with_images.contains({keys::SourceOfRow(key), row.changed})) {
      others.Add(key, bytes);
    }
  }
  stored.set_rows(others.bytes());
  for (const SourceId source : dropped_states) {
    stored.add_dropped_states(Number(source));
  }
  std::string bytes;
  const bool fits = stored.SerializeToString(&bytes);
  DQ_CHECK(fits, "one commit changes less than a message can hold");
  return bytes;
}

}  // namespace deltaq::server
