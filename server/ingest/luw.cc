#include "server/ingest/luw.h"

#include <utility>

#include "model/types/type_ranges.h"
#include "model/wire/wire.h"
#include "server/ingest/extractors.h"
#include "server/ingest/memos.h"

namespace deltaq::server {
namespace {

bool IsInOurYears(const google::protobuf::Timestamp& time) {
  return BoundsOf({Kind::kTimestamp}, /*key_figure=*/false)
      .Hold(Int128{time.seconds()} * kTicksPerSecond + time.nanos() / 100);
}

// The answer to a LUW that must not be stored, although its number is new.
std::optional<PushOutcome> AnswerWithoutStoring(
    const LuwHeader& header, const Transaction& transaction) {
  if (!header.refusal.ok()) {
    return header.refusal;
  }
  if (auto first_answer = header.name.FindAnswer(transaction)) {
    return first_answer;
  }
  if (header.extractor) {
    if (!IsInOurYears(header.extractor->commit_time())) {
      return Error(Reason::kInvalidArgument,
                   "the commit time lies outside the years 1 to 9999");
    }
    if (absl::Status run = CheckRun(*header.extractor, transaction);
        !run.ok()) {
      return run;
    }
  }
  return std::nullopt;
}

PushOutcome AnswerNewNumber(size_t index, const LuwHeader& header,
                            Transaction& transaction, StoreLuw store) {
  if (auto answer = AnswerWithoutStoring(header, transaction)) {
    return *std::move(answer);
  }
  DQ_ASSIGN(v1::PushResponse response,
            transaction.Atomically([&] { return store(index); }));
  response.set_position(Number(transaction.NextPosition()));
  transaction.EditSystem().set_head(response.position());
  header.name.RecordAnswer(response, transaction);
  if (header.extractor) {
    RecordRun(*header.extractor, header.snapshot_run, transaction);
  }
  return response;
}

}  // namespace

stored::Luw LuwHeader::Describe(
    Position position, const std::string& source,
    std::span<const std::string> queued_sources) const {
  // If each entry listed all the others, a LUW's size would grow with the
  // square of their number.
  constexpr size_t kMaxListedSources = 8;
  stored::Luw luw;
  luw.set_position(Number(position));
  luw.set_name(name.name);
  luw.set_reverses(Number(reverses));
  if (extractor && extractor->has_commit_time()) {
    luw.set_commit_time(absl::ToUnixMicros(FromWire(extractor->commit_time())));
  }
  const size_t others = queued_sources.size() - 1;
  const size_t listed = others <= kMaxListedSources ? others : 1;
  for (auto other = queued_sources.begin();
       std::cmp_less(luw.other_sources_size(), listed); ++other) {
    if (*other != source) {
      luw.add_other_sources(*other);
    }
  }
  luw.set_unlisted_sources(others - listed);
  return luw;
}

void PrefetchReceipts(const v1::Sequence& sequence,
                      std::span<const LuwHeader> headers, Prefetch& prefetch) {
  NumberedReceipts::AddKeys(sequence, prefetch);
  for (const LuwHeader& header : headers) {
    header.name.AddKeys(prefetch);
    if (header.extractor) {
      PrefetchMemos(*header.extractor, prefetch);
    }
  }
}

absl::StatusOr<std::vector<PushOutcome>> AnswerLuws(
    const v1::Sequence& sequence, std::span<const LuwHeader> headers,
    Transaction& transaction, StoreLuw store) {
  DQ_ASSIGN(auto receipts,
            NumberedReceipts::Read(
                sequence, headers.empty() ? 0 : headers[0].place_in_message,
                transaction));
  std::vector<PushOutcome> answers;
  answers.reserve(headers.size());
  for (size_t i = 0; i < headers.size(); ++i) {
    std::optional<PushOutcome> answer = receipts.FindAnswer(i);
    if (!answer) {
      answer = AnswerNewNumber(i, headers[i], transaction, store);
      receipts.RecordAnswer(i, *answer);
    }
    answers.push_back(*std::move(answer));
  }
  receipts.Save(transaction);
  return answers;
}

bool NeedsStoring(const v1::Sequence& sequence, const LuwHeader& header,
                  const Transaction& transaction) {
  const auto receipts =
      NumberedReceipts::Read(sequence, header.place_in_message, transaction);
  return receipts.ok() && !receipts->FindAnswer(0) &&
         !AnswerWithoutStoring(header, transaction);
}

}  // namespace deltaq::server
