// Looks keys up in a state. It goes through the group commit as a push does,
// and in several steps if the rows are large.

#include "fmt/format.h"
#include "model/batch/column_check.h"
#include "server/ingest/calls.h"
#include "server/ingest/intake.h"
#include "server/state/step_size.h"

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
  std::span<const std::string> next_keys() const {
    const auto rest = std::span(row_keys).subspan(found.size());
    return rest.first(step.RecordsOf(rest.size()));
  }

  void AddKeys(Prefetch& prefetch) const {
    if (const auto source = prefetch.catalog.FindSource(*definition);
        source.ok()) {
      prefetch.rows.push_back({&(*source)->queue, next_keys()});
    }
  }

  absl::Status Apply(const Transaction& transaction) {
    DQ_ASSIGN(const Source* source, transaction.FindSource(*definition));
    DQ_TRY(CheckCanFindKeys(*source));
    for (const std::string& key : next_keys()) {
      StoredRow row;
      if (const std::string_view bytes = transaction.rows().Get(key);
          !bytes.empty()) {
        DQ_ASSIGN(row, StoredRow::Parse(bytes));
      }
      found.push_back(row.live());
    }
    return absl::OkStatus();
  }

  DefinitionPtr definition;
  ByteBudget::Lease lease;
  std::vector<std::string> row_keys;
  StepSize step;
  std::vector<bool> found;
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

void LookUpNextKeys(System& system, const std::shared_ptr<KeyLookup>& lookup,
                    Reply<v1::FindKeysResponse> reply) {
  const auto done = [self = system.shared_from_this(), lookup,
                     reply = std::move(reply)](const absl::Status& status) {
    if (status.ok()) {
      lookup->step.NoteSuccess();
    } else if (storage::IsTooMuchAtOnce(status) &&
               lookup->next_keys().size() > 1) {
      lookup->step.NoteTooMuch(lookup->next_keys().size());
    } else {
      return reply(status);
    }
    if (!lookup->next_keys().empty()) {
      return self->environment().post(
          [self, lookup, reply] { LookUpNextKeys(*self, lookup, reply); });
    }
    v1::FindKeysResponse response;
    response.mutable_found()->Assign(lookup->found.begin(),
                                     lookup->found.end());
    lookup->lease.reset();
    reply(std::move(response));
  };
  system.group_commit().Submit(
      {.prefetch = [lookup](Prefetch& prefetch) { lookup->AddKeys(prefetch); },
       .apply =
           [lookup](Transaction& transaction) {
             return lookup->Apply(transaction);
           },
       .done = done,
       .sources = {lookup->definition->name()},
       .access = Operation::Access::kKeys});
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
  LookUpNextKeys(system, lookup, std::move(reply));
}

}  // namespace deltaq::server
