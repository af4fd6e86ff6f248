// Admits a message of small LUWs, and takes it to its commit.

#include <algorithm>
#include <iterator>

#include "base/wire_error.h"
#include "server/ingest/calls.h"
#include "server/ingest/memos.h"
#include "server/ingest/small_luw.h"

namespace deltaq::server {
namespace {

// The LUWs of one message. They go into one commit, if they fit.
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
    if (has_rows) {
      DQ_TRY(CountUnchangedValues(headers, luws, transaction));
    }
    DQ_ASSIGN(answers,
              AnswerLuws(sequence, headers, transaction, [&](size_t i) {
                return StoreSmallLuw(headers[i], luws[i], transaction);
              }));
    return absl::OkStatus();
  }

  // Moves the later half of the LUWs into a message of their own.
  std::shared_ptr<PushMessage> SplitOffLaterHalf() {
    auto later =
        std::make_shared<PushMessage>(PushMessage{sequence, sources, has_rows});
    const size_t kept = luws.size() / 2;
    std::ranges::move(std::span(headers).subspan(kept),
                      std::back_inserter(later->headers));
    std::ranges::move(std::span(luws).subspan(kept),
                      std::back_inserter(later->luws));
    headers.resize(kept);
    luws.resize(kept);
    if (sequence.number() != 0) {
      later->sequence.set_number(sequence.number() + kept);
    }
    later->lease = std::move(lease);
    later->bytes = bytes /= 2;
    return later;
  }

  v1::Sequence sequence;
  std::vector<std::string> sources;
  // One of them keeps state.
  bool has_rows = false;
  // These two have one element for each LUW.
  std::vector<LuwHeader> headers;
  std::vector<SmallLuw> luws;
  // See Operation.
  bool waits = true;
  size_t bytes = 0;
  ByteBudget::Lease lease;
  std::vector<PushOutcome> answers;
};

using ReplyToMessage = Reply<std::vector<PushOutcome>>;

std::vector<std::string> LockedAmong(System& system,
                                     std::vector<std::string> sources) {
  std::erase_if(sources, [&](const std::string& source) {
    return !system.group_commit().IsLocked(source, Operation::Access::kKeys);
  });
  return sources;
}

// Pushes that wait for a lock must leave most of the budget to the others.
absl::Status CheckMayWait(System& system, const PushMessage& message) {
  const ByteBudget& budget = *system.environment().budget;
  if (message.waits && budget.used() <= budget.capacity() / 4) {
    return absl::OkStatus();
  }
  return LockedAmong(system, message.sources).empty() ? absl::OkStatus()
                                                      : Postponed();
}

// Takes the message's memory from the budget, and then decodes it.
absl::Status Admit(System& system, v1::PushBatchRequest request,
                   PushMessage& message) {
  // What a LUW and each of its parts cost beside their records.
  constexpr size_t kOverheadBytes = 256;
  DQ_TRY(CheckSequence(request.sequence()));
  DQ_TRY(system.CheckTakesRecords());
  ByName<DefinitionPtr> definitions;
  for (const v1::Luw& luw : request.luws()) {
    for (const v1::Records& records : luw.records()) {
      definitions.try_emplace(records.source());
    }
  }
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) {
    for (auto& [name, definition] : definitions) {
      if (const auto found = catalog.sources.find(name);
          found != catalog.sources.end()) {
        definition = found->second.definition;
        message.sources.push_back(name);
        message.has_rows |= definition->source.keep_state;
      }
    }
    return absl::OkStatus();
  }));
  message.waits = !request.postpone_if_locked();
  DQ_TRY(CheckMayWait(system, message));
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
  message.bytes = size.bytes + memo_bytes + overhead;
  // Records are also copied into rows, images and the store's batch. Of a plain
  // queue, only large ones are worth counting so.
  const size_t copies =
      message.has_rows || message.bytes > system.limits().max_message_bytes ? 4
                                                                            : 1;
  DQ_ASSIGN(message.lease,
            system.LeaseMemory(copies * (message.bytes - overhead) + overhead));
  message.sequence = request.sequence();
  message.headers.resize(request.luws_size());
  message.luws.resize(request.luws_size());
  for (int i = 0; i < request.luws_size(); ++i) {
    LuwHeader& header = message.headers[i];
    header.place_in_message = i;
    header.refusal = TakeIn(std::move(*request.mutable_luws(i)), definitions,
                            system.limits(), header, message.luws[i]);
    for (SmallPart& part : message.luws[i]) {
      part.ReadRowsEarly(system);
    }
  }
  return absl::OkStatus();
}

void CommitWhenJournalHasRoom(System& system,
                              const std::shared_ptr<PushMessage>& message,
                              ReplyToMessage reply);

void StoreAsLargeLuw(System& system, PushMessage& message,
                     ReplyToMessage reply) {
  auto luw =
      StageAsLargeLuw(system, message.sequence, std::move(message.headers[0]),
                      std::move(message.luws[0]));
  message.lease.reset();
  if (!luw.ok()) {
    return reply(luw.status());
  }
  StoreLargeLuw(system, *std::move(luw),
                [reply = std::move(reply)](PushOutcome outcome) {
                  // Neither of these is an answer to the LUW.
                  if (IsRetryable(outcome.status()) ||
                      ReasonOf(outcome.status()) == Reason::kStaleSequence) {
                    return reply(outcome.status());
                  }
                  reply(std::vector<PushOutcome>{std::move(outcome)});
                });
}

void CommitInHalves(System& system, const std::shared_ptr<PushMessage>& message,
                    ReplyToMessage reply) {
  const auto commit_later_half =
      [self = system.shared_from_this(), later = message->SplitOffLaterHalf(),
       reply](const std::vector<PushOutcome>& first) {
        CommitWhenJournalHasRoom(
            *self, later,
            [first, reply](absl::StatusOr<std::vector<PushOutcome>> rest) {
              if (!rest.ok()) {
                // Any other reason would say that nothing is stored.
                return reply(Error(Reason::kUnavailable,
                                   "only some of the LUWs were answered (" +
                                       std::string(MessageOf(rest.status())) +
                                       "); send them all again"));
              }
              rest->insert(rest->begin(), first.begin(), first.end());
              reply(std::move(rest));
            });
      };
  CommitWhenJournalHasRoom(system, message,
                           [&system, commit_later_half, reply](
                               absl::StatusOr<std::vector<PushOutcome>> first) {
                             if (!first.ok()) {
                               return reply(first.status());
                             }
                             system.environment().post(std::bind_front(
                                 commit_later_half, *std::move(first)));
                           });
}

void CommitMessage(System& system, const std::shared_ptr<PushMessage>& message,
                   ReplyToMessage reply) {
  auto done = [&system, message,
               reply = std::move(reply)](absl::Status status) {
    if (storage::IsTooMuchAtOnce(status)) {
      message->waits = true;
      return system.environment().post(
          [self = system.shared_from_this(), message, reply] {
            message->luws.size() == 1 ? StoreAsLargeLuw(*self, *message, reply)
                                      : CommitInHalves(*self, message, reply);
          });
    }
    message->lease.reset();
    if (status.ok()) {
      reply(std::move(message->answers));
    } else {
      reply(std::move(status));
    }
  };
  system.group_commit().Submit(
      {.prefetch = [message](Prefetch& keys) { message->AddKeys(keys); },
       .apply =
           [message](Transaction& transaction) {
             return message->Apply(transaction);
           },
       .done = std::move(done),
       .sources = message->sources,
       .access = Operation::Access::kKeys,
       .waits = message->waits,
       .bytes = message->bytes});
}

void CommitWhenJournalHasRoom(System& system,
                              const std::shared_ptr<PushMessage>& message,
                              ReplyToMessage reply) {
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
                   const std::shared_ptr<PushMessage>& message,
                   ReplyToMessage reply) {
  if (absl::Status admitted = Admit(system, std::move(request), *message);
      !admitted.ok()) {
    message->lease.reset();
    return reply(std::move(admitted));
  }
  CommitWhenJournalHasRoom(system, message, std::move(reply));
}

v1::PushBatchResponse ToResponse(std::vector<PushOutcome> answers) {
  v1::PushBatchResponse response;
  for (PushOutcome& answer : answers) {
    auto& result = *response.add_results();
    if (answer.ok()) {
      *result.mutable_stored() = *std::move(answer);
    } else {
      *result.mutable_refused() = ToWire(answer.status());
    }
  }
  return response;
}

}  // namespace

void Push(System& system, v1::PushRequest request,
          Reply<v1::PushResponse> reply) {
  v1::PushBatchRequest batch;
  *batch.mutable_sequence() = request.sequence();
  *batch.add_luws() = std::move(*request.mutable_luw());
  SubmitMessage(system, std::move(batch), std::make_shared<PushMessage>(),
                [reply = std::move(reply)](
                    absl::StatusOr<std::vector<PushOutcome>> answers) {
                  reply(answers.ok() ? std::move(answers->front())
                                     : PushOutcome(answers.status()));
                });
}

void PushBatch(System& system, v1::PushBatchRequest request,
               Reply<v1::PushBatchResponse> reply) {
  const auto message = std::make_shared<PushMessage>();
  SubmitMessage(
      system, std::move(request), message,
      [&system, message, reply = std::move(reply)](
          absl::StatusOr<std::vector<PushOutcome>> answers) {
        if (answers.ok()) {
          return reply(ToResponse(*std::move(answers)));
        }
        if (message->waits || answers.status() != Postponed()) {
          return reply(answers.status());
        }
        v1::PushBatchResponse response;
        auto& postponed = *response.mutable_postponed();
        for (std::string& source : LockedAmong(system, message->sources)) {
          postponed.add_locked_sources(std::move(source));
        }
        reply(std::move(response));
      });
}

}  // namespace deltaq::server
