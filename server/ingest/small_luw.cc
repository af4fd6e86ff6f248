#include "server/ingest/small_luw.h"

#include <algorithm>
#include <utility>

#include "model/batch/unchanged.h"
#include "model/codec/package.h"
#include "server/ingest/passes.h"

namespace deltaq::server {

absl::Status SmallPart::Prepare() {
  if (definition->source.keep_state) {
    DQ_ASSIGN(prepared, PrepareRecords(*definition, checked.records, 0));
  }
  return absl::OkStatus();
}

void SmallPart::ReadRowsEarly(System& system) {
  if (prepared.row_keys.size() < system.limits().min_early_rows) {
    return;
  }
  if (const auto source = system.FindSource(definition->name());
      source.ok() && source->definition == definition) {
    early_rows = system.rows()
                     .ReadEarly({&source->queue, prepared.row_keys},
                                2 * checked.records.bytes())
                     .value_or(EarlyRows());
  }
}

absl::Status SmallPart::AddKeys(Prefetch& prefetch) {
  DQ_ASSIGN(const Source* source, prefetch.catalog.FindSource(*definition));
  // The DataSource may have been altered while the LUW waited for its commit.
  if (source->definition != definition) {
    const uint32_t version = definition->version();
    definition = source->definition;
    checked = {definition->Convert(std::move(checked.records), version,
                                   definition->version())};
    DQ_TRY(Prepare());
    early_rows = {};
  }
  if (!prepared.row_keys.empty()) {
    prefetch.rows.push_back({&source->queue, prepared.row_keys, &early_rows});
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> SmallPart::CompleteRecords(Transaction& transaction) {
  if (!definition->source.keep_state) {
    return 0;
  }
  const bool filled = transaction.sources.Find(definition->name())->has_state();
  PushedRecords pushed{
      .records = std::move(checked.records),
      .prepared = prepared,
      .max_record_bytes = transaction.limits().max_record_bytes};
  const auto complete = [&](WorkingRows& rows) {
    RowEditor editor(definition, transaction.NextPosition(), rows);
    CarriedOver carried;
    return filled ? Complete(std::move(pushed), std::move(editor), carried)
                  : Track(std::move(pushed), std::move(editor));
  };
  DQ_ASSIGN(Changes changes,
            transaction.EditRows(definition->name(), complete));
  const std::string pushed_package = std::move(checked.package);
  checked = {std::move(changes.images)};
  if (filled &&
      NeedsOwnEntry(checked.records.bytes(), transaction.limits().step_bytes)) {
    checked.package = changes.only_inserts && !pushed_package.empty()
                          ? ReplaceModes(pushed_package, checked.records)
                          : EncodePackage(checked.records);
    transaction.LogImages(*definition, checked.package);
  }
  return changes.corrected;
}

absl::Status TakeIn(v1::Luw luw, const ByName<DefinitionPtr>& definitions,
                    const Limits& limits, LuwHeader& header, SmallLuw& parts) {
  DQ_TRY(CheckLuwName(luw.name()));
  header.name.name = luw.name();
  if (luw.has_extractor()) {
    header.extractor = std::move(*luw.mutable_extractor());
  }
  ByName<Intake> intakes;
  for (v1::Records& records : *luw.mutable_records()) {
    const DefinitionPtr& definition = definitions.at(records.source());
    if (!definition) {
      return UnknownSource(records.source());
    }
    const Intake::Options options{.hashed = !luw.name().empty()};
    Intake& intake =
        intakes.try_emplace(records.source(), definition, limits, options)
            .first->second;
    DQ_TRY(intake.Add(std::move(records)));
  }
  for (auto& [name, intake] : intakes) {
    DQ_ASSIGN(Intake::Checked checked, intake.Take());
    DQ_TRY(intake.Finish());
    if (!checked.records.empty()) {
      header.name.AddPart(*intake.definition(), intake.hash());
      parts.push_back({intake.definition(), std::move(checked)});
      DQ_TRY(parts.back().Prepare());
    }
  }
  return absl::OkStatus();
}

absl::Status CountUnchangedValues(std::span<const LuwHeader> headers,
                                  std::span<const SmallLuw> luws,
                                  Transaction& transaction) {
  std::vector<const SmallPart*> parts;
  bool has_any = false;
  for (size_t i = 0; i < luws.size(); ++i) {
    for (const SmallPart& part : luws[i]) {
      if (headers[i].refusal.ok() && !part.prepared.row_keys.empty()) {
        parts.push_back(&part);
        has_any =
            has_any || !FieldsWithUnchangedValues(part.checked.records).empty();
      }
    }
  }
  if (!has_any) {
    return absl::OkStatus();
  }
  UnchangedBytes unchanged;
  for (const SmallPart* part : parts) {
    unchanged.Count(part->checked.records, part->prepared.row_keys,
                    transaction.rows(), {});
  }
  return unchanged.total() > transaction.limits().max_commit_bytes
             ? storage::TooMuchAtOnce()
             : transaction.CountStoredRows(unchanged.total());
}

PushOutcome StoreSmallLuw(const LuwHeader& header, SmallLuw& parts,
                          Transaction& transaction) {
  v1::PushResponse counts;
  std::vector<std::string> queued_sources;
  for (SmallPart& part : parts) {
    DQ_ASSIGN(const uint64_t corrected, part.CompleteRecords(transaction));
    counts.set_corrected_mismatches(counts.corrected_mismatches() + corrected);
    if (!part.checked.records.empty()) {
      queued_sources.push_back(part.definition->name());
    }
  }
  for (SmallPart& part : parts) {
    RecordBatch& records = part.checked.records;
    if (records.empty()) {
      continue;
    }
    const std::string& source = part.definition->name();
    stored::Luw luw =
        header.Describe(transaction.NextPosition(), source, queued_sources);
    luw.set_records(records.size());
    luw.set_bytes(records.bytes());
    counts.set_queued_records(counts.queued_records() + records.size());
    transaction.Enqueue(source, {std::move(luw), std::move(records),
                                 std::move(part.checked.package)});
  }
  return counts;
}

absl::StatusOr<LargeLuw> StageAsLargeLuw(System& system,
                                         const v1::Sequence& sequence,
                                         LuwHeader header, SmallLuw parts) {
  LargeLuw luw{
      sequence, std::move(header), {}, Staging(system.shared_from_this())};
  storage::WriteBatch batch;
  for (SmallPart& part : parts) {
    const RecordBatch& records = part.checked.records;
    SegmentWriter segment(luw.staging.NewId());
    segment.Add(records, part.definition->version(), batch,
                std::move(part.checked.package));
    const auto plan = [&system,
                       staged = segment.segment()](const Source& source) {
      return CompletionPass(system, source, staged);
    };
    luw.parts.push_back({part.definition, plan, segment});
    luw.largest_package_bytes =
        std::max(luw.largest_package_bytes, records.bytes());
  }
  DQ_TRY(luw.staging.Write(batch));
  return luw;
}

}  // namespace deltaq::server
