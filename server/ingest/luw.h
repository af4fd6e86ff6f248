#pragma once

// The one route by which every LUW gets its answer, whether it came in one
// message or was uploaded, and whether it is stored or refused.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/ingest/receipts.h"

namespace deltaq::server {

// All of a LUW but its records.
struct LuwHeader {
  // Returns the LUW's line in the entry of `source`, without its counts.
  // `queued_sources` are all DataSources in which the LUW queues records,
  // sorted.
  stored::Luw Describe(Position position, const std::string& source,
                       std::span<const std::string> queued_sources) const;

  LuwName name;
  // How many LUWs precede it in its message.
  size_t place_in_message = 0;
  std::optional<v1::ExtractorRun> extractor;
  // The extractor's run has taken a snapshot.
  bool snapshot_run = false;
  // The LUW that this one reverses, or 0.
  Position reverses{};
  // What was found wrong with the LUW outside the commit. It is no answer yet,
  // because an earlier copy of the LUW may have had another.
  absl::Status refusal;
};

// Names the keys that the functions below use.
void PrefetchReceipts(const v1::Sequence& sequence,
                      std::span<const LuwHeader> headers, Prefetch& prefetch);

// Puts one LUW's records and rows into the transaction, at the transaction's
// next position. Returns the LUW's counts.
using StoreLuw = absl::FunctionRef<PushOutcome(size_t index)>;

// Answers LUWs that `sequence` numbers one after another. One that has been
// answered before gets that answer again. Any other is checked and stored, or
// leaves nothing behind but the receipt of its refusal. The result is an error
// only if the sequence itself is refused.
absl::StatusOr<std::vector<PushOutcome>> AnswerLuws(
    const v1::Sequence& sequence, std::span<const LuwHeader> headers,
    Transaction& transaction, StoreLuw store);

// Whether AnswerLuws would now call `store` for this LUW. A large LUW asks
// before it begins its work.
bool NeedsStoring(const v1::Sequence& sequence, const LuwHeader& header,
                  const Transaction& transaction);

}  // namespace deltaq::server
