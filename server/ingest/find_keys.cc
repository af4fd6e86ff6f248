// Looks keys up in a state. It goes through the group commit as a push does, so
// it waits for a large LUW whose rows are still being applied.

#include "fmt/format.h"
#include "model/batch/column_check.h"
#include "server/ingest/calls.h"
#include "server/ingest/intake.h"

namespace deltaq::server {
namespace {

absl::Status CheckCanFindKeys(const Source& source) {
  const std::string& name = source.definition->name();
  if (!source.definition->source.keep_state) {
    return Error(Reason::kNeedsState,
                 fmt::format("finding keys needs state, and {} keeps none; "
                             "give it keep_state = true",
                             name));
  }
  if (source.queue.unfilled()) {
    return Error(
        Reason::kAwaitsSetup,
        fmt::format("the state of {} is unfilled, so it cannot tell "
                    "which keys exist; push its {} first",
                    name, source.queue.refilling() ? "snapshot" : "setup"));
  }
  return absl::OkStatus();
}

absl::Status CheckKeyValues(const RecordBatch& records,
                            const std::string& source) {
  for (const size_t index : records.schema().keys()) {
    const Field& field = records.schema()[index];
    if (const auto fault = FindFault(field, records.column(index))) {
      return RecordError(Reason::kInvalidRecord,
                         {source, fault->record + 1, field.name},
                         fault->problem);
    }
  }
  return absl::OkStatus();
}

struct KeyLookup {
  void AddKeys(Prefetch& prefetch) const {
    if (const auto source = prefetch.catalog.FindSource(*definition);
        source.ok()) {
      prefetch.rows.push_back({&(*source)->queue, row_keys});
    }
  }

  absl::Status Apply(const Transaction& transaction) {
    DQ_ASSIGN(const Source* source, transaction.FindSource(*definition));
    DQ_TRY(CheckCanFindKeys(*source));
    for (const std::string& key : row_keys) {
      StoredRow row;
      if (const std::string_view bytes = transaction.rows().Get(key);
          !bytes.empty()) {
        DQ_ASSIGN(row, StoredRow::Parse(bytes));
      }
      response.add_found(row.live());
    }
    return absl::OkStatus();
  }

  DefinitionPtr definition;
  ByteBudget::Lease lease;
  std::vector<std::string> row_keys;
  v1::FindKeysResponse response;
};

absl::Status PrepareLookup(System& system, v1::Records keys,
                           KeyLookup& lookup) {
  DQ_ASSIGN(const Source source, system.FindSource(keys.source()));
  lookup.definition = source.definition;
  const Definition& definition = *source.definition;
  if (!definition.source.keep_state) {
    return CheckCanFindKeys(source);
  }
  const DecodedSize size = MeasureRecords(keys, definition);
  DQ_TRY(CheckMessageSize(size, system.limits()));
  DQ_ASSIGN(lookup.lease, system.LeaseMemory(size.bytes));
  Intake intake(source.definition, system.limits(), {});
  DQ_ASSIGN(const Intake::Checked decoded, intake.Decode(std::move(keys)));
  DQ_TRY(CheckKeyValues(decoded.records, definition.name()));
  DQ_ASSIGN(lookup.row_keys, RowKeys(definition, decoded.records, 0));
  return absl::OkStatus();
}

}  // namespace

void FindKeys(System& system, v1::FindKeysRequest request,
              Reply<v1::FindKeysResponse> reply) {
  const auto lookup = std::make_shared<KeyLookup>();
  if (absl::Status status =
          PrepareLookup(system, std::move(*request.mutable_keys()), *lookup);
      !status.ok()) {
    reply(std::move(status));
    return;
  }
  system.group_commit().Submit(
      {.prefetch = [lookup](Prefetch& prefetch) { lookup->AddKeys(prefetch); },
       .apply =
           [lookup](Transaction& transaction) {
             return lookup->Apply(transaction);
           },
       .done =
           [lookup, reply = std::move(reply)](absl::Status status) {
             lookup->lease.reset();
             if (status.ok()) {
               reply(std::move(lookup->response));
             } else {
               reply(std::move(status));
             }
           },
       .sources = {lookup->definition->name()}});
}

}  // namespace deltaq::server
