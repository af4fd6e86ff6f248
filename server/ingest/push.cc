// LUWs that arrive in one message, and are completed in the writer's own
// commit.

#include <algorithm>

#include "base/wire_error.h"
#include "model/rules/definition_rules.h"
#include "server/engine/engine.h"
#include "server/ingest/intake.h"
#include "server/ingest/luw.h"
#include "server/commit/system.h"
#include "server/state/completion.h"

namespace deltaq::server {
namespace {

// One DataSource's records in a small LUW.
struct SmallPart {
  absl::Status FindRowKeys() {
    if (definition->source.keep_state) {
      DQ_ASSIGN(row_keys, RowKeys(*definition, checked.records, 0));
    }
    return absl::OkStatus();
  }

  DefinitionPtr definition;
  Intake::Checked checked;
  std::vector<std::string> row_keys;
};

class SmallLuw {
 public:
  // Off the writer. A refusal is kept for Apply, since a receipt outranks it.
  SmallLuw(v1::Luw luw, const ByName<DefinitionPtr>& definitions,
           const Limits& limits) {
    refusal_ = Prepare(std::move(luw), definitions, limits);
  }

  void Want(Transaction& transaction) {
    for (SmallPart& part : parts_) {
      if (refusal_.ok()) {
        refusal_ = Refresh(part, transaction);
      }
      for (const std::string& key : part.row_keys) {
        transaction.Want(key);
      }
    }
    header_.Want(transaction);
  }

  PushOutcome Apply(Transaction& transaction) {
    DQ_TRY(refusal_);
    if (auto answer = header_.Preempt(transaction)) {
      return *std::move(answer);
    }
    // All parts are completed before any changes the transaction.
    std::vector<Changes> changes;
    std::vector<std::string> queued_sources;
    for (SmallPart& part : parts_) {
      DQ_ASSIGN(Changes completed, CompletePart(part, transaction));
      if (!completed.images.empty()) {
        queued_sources.push_back(part.definition->name());
      }
      changes.push_back(std::move(completed));
    }
    v1::PushResponse response;
    for (size_t i = 0; i < parts_.size(); ++i) {
      const std::string& source = parts_[i].definition->name();
      response.set_queued_records(response.queued_records() +
                                  changes[i].images.size());
      response.set_corrected_mismatches(response.corrected_mismatches() +
                                        changes[i].counts.corrected);
      transaction.PutRows(source, changes[i]);
      if (!changes[i].images.empty()) {
        transaction.AppenderOf(source).Append(
            header_.Describe(transaction.NextPosition(), source,
                             queued_sources),
            std::move(changes[i].images), std::move(parts_[i].checked.package),
            transaction.sources.Edit(source).queue, transaction.batch);
      }
    }
    return header_.Conclude(std::move(response), transaction);
  }

 private:
  absl::Status Prepare(v1::Luw luw, const ByName<DefinitionPtr>& definitions,
                       const Limits& limits) {
    DQ_TRY(CheckLuwName(luw.name()));
    header_.name.name = luw.name();
    if (luw.has_extractor()) {
      header_.extractor = luw.extractor();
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
        header_.name.hash += intake.hash();
        parts_.push_back({intake.definition(), std::move(checked)});
        DQ_TRY(parts_.back().FindRowKeys());
      }
    }
    return absl::OkStatus();
  }

  // The DataSource may have been altered while the LUW waited.
  static absl::Status Refresh(SmallPart& part, const Transaction& transaction) {
    DQ_ASSIGN(const Source* source, transaction.FindSource(*part.definition));
    if (source->definition == part.definition) {
      return absl::OkStatus();
    }
    part.definition = source->definition;
    part.checked = {
        Conform(std::move(part.checked.records), part.definition->schema())};
    return part.FindRowKeys();
  }

  static absl::StatusOr<Changes> CompletePart(SmallPart& part,
                                              const Transaction& transaction) {
    if (!part.definition->source.keep_state) {
      return Changes{std::move(part.checked.records)};
    }
    part.checked.package.clear();
    const bool filled =
        transaction.sources.Find(part.definition->name())->has_state();
    return (filled ? Complete : Track)(
        {std::move(part.checked.records), part.row_keys},
        RowEditor(
            part.definition, transaction.NextPosition(),
            [&](const std::string& key) { return transaction.Value(key); }));
  }

  absl::Status refusal_;
  LuwHeader header_;
  std::vector<SmallPart> parts_;
};

// The LUWs of one message. They go into one commit.
struct PushMessage {
  absl::Status Apply(Transaction& transaction) {
    DQ_ASSIGN(auto receipts, NumberedReceipts::Read(sequence, transaction));
    for (size_t i = 0; i < luws.size(); ++i) {
      std::optional<PushOutcome> outcome = receipts.Find(i);
      if (!outcome) {
        outcome = luws[i].Apply(transaction);
        receipts.Note(i, *outcome);
      }
      v1::PushBatchResponse::Result& result = *response.add_results();
      if (outcome->ok()) {
        *result.mutable_stored() = **std::move(outcome);
      } else {
        *result.mutable_refused() = ToWire(outcome->status());
      }
    }
    receipts.Save(transaction);
    return absl::OkStatus();
  }

  v1::Sequence sequence;
  std::vector<std::string> sources;
  std::vector<SmallLuw> luws;
  ByteBudget::Lease lease;
  v1::PushBatchResponse response;
};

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
  DQ_TRY(system.Look([&](const Catalog& catalog) {
    for (auto& [name, definition] : definitions) {
      if (const auto found = catalog.sources.find(name);
          found != catalog.sources.end()) {
        definition = found->second.definition;
        message->sources.push_back(name);
      }
    }
    return absl::OkStatus();
  }));
  size_t bytes = 0;
  size_t overhead = 0;
  for (const v1::Luw& luw : request.luws()) {
    overhead += kOverheadBytes * (1 + luw.records_size());
    for (const v1::Records& records : luw.records()) {
      const DefinitionPtr& definition = definitions[records.source()];
      bytes += definition ? DecodedBytes(records, *definition) : 0;
    }
  }
  DQ_TRY(CheckMessageBytes(std::max(bytes, overhead), system.limits()));
  message->lease = system.environment().budget->TryLease(bytes + overhead);
  if (!message->lease) {
    return Error(Reason::kOverloaded,
                 "the server has too much work in flight; try again shortly");
  }
  message->sequence = request.sequence();
  message->luws.reserve(request.luws_size());
  for (v1::Luw& luw : *request.mutable_luws()) {
    message->luws.emplace_back(std::move(luw), definitions, system.limits());
  }
  return message;
}

}  // namespace

void Engine::PushBatch(v1::PushBatchRequest request,
                       Reply<v1::PushBatchResponse> reply) {
  auto admitted = Admit(*system_, std::move(request));
  if (!admitted.ok()) {
    reply(admitted.status());
    return;
  }
  const std::shared_ptr<PushMessage>& message = *admitted;
  system_->writer().Submit(
      {.want =
           [message](Transaction& transaction) {
             NumberedReceipts::Want(message->sequence, transaction);
             for (SmallLuw& luw : message->luws) {
               luw.Want(transaction);
             }
           },
       .apply =
           [message](Transaction& transaction) {
             return message->Apply(transaction);
           },
       .done =
           [message, reply = std::move(reply)](absl::Status status) {
             message->lease.reset();
             if (status.ok()) {
               reply(std::move(message->response));
             } else {
               reply(std::move(status));
             }
           },
       .sources = message->sources});
}

void Engine::Push(v1::PushRequest request, Reply<v1::PushResponse> reply) {
  v1::PushBatchRequest batch;
  *batch.mutable_sequence() = request.sequence();
  *batch.add_luws() = std::move(*request.mutable_luw());
  PushBatch(
      std::move(batch),
      [reply = std::move(reply)](absl::StatusOr<v1::PushBatchResponse> answer) {
        if (!answer.ok()) {
          reply(answer.status());
        } else if (answer->results(0).has_refused()) {
          reply(FromWire(answer->results(0).refused()));
        } else {
          reply(answer->results(0).stored());
        }
      });
}

}  // namespace deltaq::server
