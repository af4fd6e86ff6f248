// LUWs that arrive in one message. They are decoded and checked on the caller's
// thread, and completed against the state within their commit.

#include <algorithm>

#include "base/wire_error.h"
#include "model/codec/package.h"
#include "server/ingest/calls.h"
#include "server/ingest/intake.h"
#include "server/ingest/luw.h"
#include "server/ingest/memos.h"
#include "server/state/completion.h"

namespace deltaq::server {
namespace {

// One DataSource's records in a small LUW.
struct SmallPart {
  absl::Status Prepare() {
    if (definition->source.keep_state) {
      DQ_ASSIGN(prepared, PrepareRecords(*definition, checked.records, 0));
    }
    return absl::OkStatus();
  }

  // A failure is left for the commit to meet again.
  void ReadRowsEarly(System& system) {
    if (prepared.row_keys.size() < system.limits().min_early_rows) {
      return;
    }
    if (const auto source = system.FindSource(definition->name());
        source.ok() && source->definition == definition) {
      early_rows = system.rows()
                       .ReadEarly({&source->queue, prepared.row_keys})
                       .value_or(EarlyRows());
    }
  }

  absl::Status AddKeys(Prefetch& prefetch) {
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

  // Replaces the records with their completed images, and changes the rows.
  // Returns how many mismatches were corrected.
  absl::StatusOr<uint64_t> CompleteRecords(Transaction& transaction) {
    if (!definition->source.keep_state) {
      return 0;
    }
    const bool filled =
        transaction.sources.Find(definition->name())->has_state();
    PushedRecords pushed{
        .records = std::move(checked.records),
        .prepared = prepared,
        .max_record_bytes = transaction.limits().max_record_bytes};
    const auto complete = [&](WorkingRows& rows) {
      RowEditor editor(definition, transaction.NextPosition(), rows);
      DeletedRow deleted_row;
      return filled
                 ? Complete(std::move(pushed), std::move(editor), deleted_row)
                 : Track(std::move(pushed), std::move(editor));
    };
    DQ_ASSIGN(Changes changes,
              transaction.EditRows(definition->name(), complete));
    const std::string pushed_package = std::move(checked.package);
    checked = {std::move(changes.images)};
    if (filled && NeedsOwnEntry(checked.records.bytes(),
                                transaction.limits().step_bytes)) {
      checked.package = changes.only_inserts && !pushed_package.empty()
                            ? ReplaceModes(pushed_package, checked.records)
                            : EncodePackage(checked.records);
      transaction.LogImages(*definition, checked.package);
    }
    return changes.corrected;
  }

  DefinitionPtr definition;
  Intake::Checked checked;
  PreparedRecords prepared;
  EarlyRows early_rows;
};

using SmallLuw = std::vector<SmallPart>;

// Decodes and checks a LUW. `definitions` has each DataSource that it names,
// with null for one that does not exist.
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

// The LUWs of one message. They go into one commit.
struct PushMessage {
  void AddKeys(Prefetch& prefetch) {
    PrefetchReceipts(sequence, headers, prefetch);
    for (size_t i = 0; i < luws.size(); ++i) {
      for (SmallPart& part : luws[i]) {
        headers[i].refusal.Update(part.AddKeys(prefetch));
      }
    }
  }

  absl::Status Apply(Transaction& transaction) {
    DQ_ASSIGN(answers,
              AnswerLuws(sequence, headers, transaction, [&](size_t i) {
                return StoreSmallLuw(headers[i], luws[i], transaction);
              }));
    return absl::OkStatus();
  }

  v1::Sequence sequence;
  std::vector<std::string> sources;
  // One of them keeps state.
  bool has_rows = false;
  // These two have one element for each LUW.
  std::vector<LuwHeader> headers;
  std::vector<SmallLuw> luws;
  ByteBudget::Lease lease;
  std::vector<PushOutcome> answers;
};

// Takes the message's memory from the budget, and then decodes it.
absl::StatusOr<std::shared_ptr<PushMessage>> Admit(
    System& system, v1::PushBatchRequest request) {
  // What a LUW and each of its parts cost beside their records.
  constexpr size_t kOverheadBytes = 256;
  DQ_TRY(CheckSequence(request.sequence()));
  DQ_TRY(system.CheckSpace());
  ByName<DefinitionPtr> definitions;
  for (const v1::Luw& luw : request.luws()) {
    for (const v1::Records& records : luw.records()) {
      definitions.try_emplace(records.source());
    }
  }
  auto message = std::make_shared<PushMessage>();
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) {
    for (auto& [name, definition] : definitions) {
      if (const auto found = catalog.sources.find(name);
          found != catalog.sources.end()) {
        definition = found->second.definition;
        message->sources.push_back(name);
        message->has_rows |= definition->source.keep_state;
      }
    }
    return absl::OkStatus();
  }));
  DecodedSize size;
  size_t overhead = 0;
  size_t memo_bytes = 0;
  for (const v1::Luw& luw : request.luws()) {
    memo_bytes += MemoBytes(luw.extractor());
    overhead += kOverheadBytes * (1 + luw.records_size());
    for (const v1::Records& records : luw.records()) {
      if (const DefinitionPtr& definition = definitions[records.source()]) {
        const DecodedSize added = MeasureRecords(records, *definition);
        size.bytes += added.bytes;
        size.values += added.values;
      }
    }
  }
  DQ_TRY(CheckMessageSize(size, system.limits()));
  // Overhead is no large value, so it gets no more room than small values do.
  DQ_TRY(CheckMessageSize({.bytes = overhead, .values = overhead},
                          system.limits()));
  // Large records are also copied into rows, images and the store's batch.
  constexpr size_t kCopiesOfLargeRecords = 4;
  const size_t copies =
      size.bytes + memo_bytes > system.limits().max_message_bytes
          ? kCopiesOfLargeRecords
          : 1;
  DQ_ASSIGN(message->lease,
            system.LeaseMemory(copies * (size.bytes + memo_bytes) + overhead));
  message->sequence = request.sequence();
  message->headers.resize(request.luws_size());
  message->luws.resize(request.luws_size());
  for (int i = 0; i < request.luws_size(); ++i) {
    LuwHeader& header = message->headers[i];
    header.refusal = TakeIn(std::move(*request.mutable_luws(i)), definitions,
                            system.limits(), header, message->luws[i]);
    for (SmallPart& part : message->luws[i]) {
      part.ReadRowsEarly(system);
    }
  }
  return message;
}

void CommitMessage(System& system, const std::shared_ptr<PushMessage>& message,
                   Reply<std::vector<PushOutcome>> reply) {
  system.group_commit().Submit(
      {.prefetch = [message](Prefetch& keys) { message->AddKeys(keys); },
       .apply =
           [message](Transaction& transaction) {
             return message->Apply(transaction);
           },
       .done =
           [message, reply = std::move(reply)](absl::Status status) {
             message->lease.reset();
             if (status.ok()) {
               reply(std::move(message->answers));
             } else {
               reply(std::move(status));
             }
           },
       .sources = message->sources});
}

void CommitWhenJournalHasRoom(System& system,
                              const std::shared_ptr<PushMessage>& message,
                              Reply<std::vector<PushOutcome>> reply) {
  if (!message->has_rows || !system.rows().IsJournalFull()) {
    CommitMessage(system, message, std::move(reply));
    return;
  }
  system.rows().AfterNextWriteBack(
      [self = system.shared_from_this(), message,
       reply = std::move(reply)](const absl::Status& status) {
        if (!status.ok()) {
          reply(status);
          return;
        }
        self->environment().post([self, message, reply] {
          CommitWhenJournalHasRoom(*self, message, reply);
        });
      });
}

void SubmitMessage(System& system, v1::PushBatchRequest request,
                   Reply<std::vector<PushOutcome>> reply) {
  if (const auto message = Admit(system, std::move(request)); message.ok()) {
    CommitWhenJournalHasRoom(system, *message, std::move(reply));
  } else {
    reply(message.status());
  }
}

}  // namespace

void Push(System& system, v1::PushRequest request,
          Reply<v1::PushResponse> reply) {
  v1::PushBatchRequest batch;
  *batch.mutable_sequence() = request.sequence();
  *batch.add_luws() = std::move(*request.mutable_luw());
  SubmitMessage(system, std::move(batch),
                [reply = std::move(reply)](
                    absl::StatusOr<std::vector<PushOutcome>> answers) {
                  reply(answers.ok() ? std::move(answers->front())
                                     : PushOutcome(answers.status()));
                });
}

void PushBatch(System& system, v1::PushBatchRequest request,
               Reply<v1::PushBatchResponse> reply) {
  SubmitMessage(system, std::move(request),
                [reply = std::move(reply)](
                    absl::StatusOr<std::vector<PushOutcome>> answers) {
                  if (!answers.ok()) {
                    reply(answers.status());
                    return;
                  }
                  v1::PushBatchResponse response;
                  for (PushOutcome& answer : *answers) {
                    auto& result = *response.add_results();
                    if (answer.ok()) {
                      *result.mutable_stored() = *std::move(answer);
                    } else {
                      *result.mutable_refused() = ToWire(answer.status());
                    }
                  }
                  reply(std::move(response));
                });
}

}  // namespace deltaq::server
