#include "server/ingest/receipts.h"

#include <algorithm>

#include "base/wire_error.h"
#include "fmt/format.h"
#include "server/format/discards.h"
#include "server/format/parse.h"

namespace deltaq::server {
namespace {

constexpr size_t kMaxProducerBytes = 64;
constexpr size_t kMaxLuwNameBytes = 1024;
constexpr size_t kMaxUnanswered = 10'000;
// A name is looked up in each bucket, and outlasts the window by at most one.
constexpr int kBucketsInWindow = 4;

std::string ProducerKey(const v1::Sequence& sequence) {
  return keys::Named(keys::kProducers, sequence.producer());
}

stored::Receipt ToReceipt(const PushOutcome& outcome) {
  stored::Receipt receipt;
  if (outcome.ok()) {
    receipt.set_position(outcome->position());
    receipt.set_queued_records(outcome->queued_records());
    receipt.set_corrected(outcome->corrected_mismatches());
    receipt.set_overridden_rows(outcome->overridden_rows());
    return receipt;
  }
  const v1::Error error = ToWire(outcome.status());
  stored::Receipt::Refusal& refusal = *receipt.mutable_refusal();
  refusal.set_code(error.code());
  refusal.set_reason(error.reason());
  refusal.set_message(error.message());
  refusal.set_source(error.source());
  refusal.set_record(error.record());
  refusal.set_field(error.field());
  return receipt;
}

PushOutcome FromReceipt(const stored::Receipt& receipt) {
  if (!receipt.has_refusal()) {
    v1::PushResponse response;
    response.set_position(receipt.position());
    response.set_duplicate(true);
    response.set_queued_records(receipt.queued_records());
    response.set_corrected_mismatches(receipt.corrected());
    response.set_overridden_rows(receipt.overridden_rows());
    return response;
  }
  const stored::Receipt::Refusal& refusal = receipt.refusal();
  v1::Error error;
  error.set_code(refusal.code());
  error.set_reason(refusal.reason());
  error.set_message(refusal.message());
  error.set_source(refusal.source());
  error.set_record(refusal.record());
  error.set_field(refusal.field());
  return FromWire(error);
}

std::vector<std::string> NameKeys(const stored::System& system,
                                  const std::string& name) {
  std::vector<std::string> name_keys;
  if (!name.empty()) {
    for (const int64_t bucket : system.name_buckets()) {
      name_keys.push_back(keys::NameBucket(bucket) + name);
    }
  }
  return name_keys;
}

// Whether a name that is recorded now begins a new bucket.
bool IsBucketDue(const stored::System& system, const Limits& limits,
                 absl::Time now) {
  const auto& buckets = system.name_buckets();
  return buckets.empty() || absl::FromUnixMicros(*buckets.rbegin()) +
                                    limits.luw_name_window / kBucketsInWindow <
                                now;
}

void ExpireNames(Transaction& transaction) {
  const absl::Duration window = transaction.limits().luw_name_window;
  while (!transaction.system().name_buckets().empty()) {
    const auto& buckets = transaction.system().name_buckets();
    const absl::Time end = buckets.size() > 1
                               ? absl::FromUnixMicros(buckets[1])
                               : absl::FromUnixMicros(buckets[0]) + window;
    if (end + window > transaction.now()) {
      return;
    }
    storage::WriteBatch deletion;
    Discard(keys::Under(keys::NameBucket(buckets[0])), deletion);
    transaction.Write(std::move(deletion));
    auto& edited = *transaction.EditSystem().mutable_name_buckets();
    edited.erase(edited.begin());
  }
}

}  // namespace

absl::Status CheckSequence(const v1::Sequence& sequence) {
  if (sequence.producer().empty() && sequence.number() == 0) {
    return absl::OkStatus();
  }
  if (sequence.producer().empty() ||
      sequence.producer().size() > kMaxProducerBytes ||
      sequence.number() == 0 || sequence.number() > INT64_MAX ||
      sequence.lowest_unanswered() > sequence.number()) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("a sequence needs a producer id of 1 to {} bytes, and "
                    "a number from 1 that is at least lowest_unanswered",
                    kMaxProducerBytes));
  }
  return absl::OkStatus();
}

absl::Status CheckLuwName(const std::string& name) {
  if (name.size() <= kMaxLuwNameBytes) {
    return absl::OkStatus();
  }
  return Error(Reason::kLimitExceeded,
               fmt::format("a LUW's name may have at most {} bytes, not {}",
                           kMaxLuwNameBytes, name.size()));
}

void NumberedReceipts::AddKeys(const v1::Sequence& sequence,
                               Prefetch& prefetch) {
  if (!sequence.producer().empty()) {
    prefetch.keys.push_back(ProducerKey(sequence));
  }
}

absl::StatusOr<NumberedReceipts> NumberedReceipts::Read(
    const v1::Sequence& sequence, size_t place_in_message,
    const Transaction& transaction) {
  NumberedReceipts read;
  read.sequence_ = sequence;
  const std::string* value = sequence.producer().empty()
                                 ? nullptr
                                 : transaction.Get(ProducerKey(sequence));
  if (value == nullptr) {
    return read;
  }
  DQ_ASSIGN(auto producer, Parse<stored::Producer>(*value));
  const uint64_t lowest =
      std::max(producer.lowest_unanswered(), sequence.lowest_unanswered());
  if (sequence.number() < lowest) {
    return Error(
        Reason::kStaleSequence,
        fmt::format("the producer has declared its LUWs below {} "
                    "answered, so LUW {} is a late copy, and is ignored",
                    lowest, sequence.number()));
  }
  read.sequence_.set_lowest_unanswered(lowest);
  size_t earlier = 0;
  for (stored::Receipt& receipt : *producer.mutable_receipts()) {
    if (const uint64_t number = receipt.number(); number >= lowest) {
      earlier += number < sequence.number() ? 1 : 0;
      read.receipts_.emplace(number, std::move(receipt));
    }
  }
  if (earlier > kMaxUnanswered + place_in_message) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("the producer has over {} unanswered LUWs; raise "
                             "lowest_unanswered as answers arrive",
                             kMaxUnanswered));
  }
  return read;
}

std::optional<PushOutcome> NumberedReceipts::FindAnswer(size_t index) const {
  const auto found = receipts_.find(sequence_.number() + index);
  if (found == receipts_.end()) {
    return std::nullopt;
  }
  return FromReceipt(found->second);
}

void NumberedReceipts::RecordAnswer(size_t index, const PushOutcome& outcome) {
  if (sequence_.producer().empty() || IsRetryable(outcome.status())) {
    return;
  }
  const uint64_t number = sequence_.number() + index;
  (receipts_[number] = ToReceipt(outcome)).set_number(number);
  changed_ = true;
}

void NumberedReceipts::Save(Transaction& transaction) const {
  if (!changed_) {
    return;
  }
  stored::Producer producer;
  producer.set_lowest_unanswered(sequence_.lowest_unanswered());
  producer.set_time(absl::ToUnixMicros(transaction.now()));
  for (const auto& [number, receipt] : receipts_) {
    *producer.add_receipts() = receipt;
  }
  transaction.Put(ProducerKey(sequence_), producer.SerializeAsString());
}

void LuwName::AddPart(const Definition& definition, uint64_t records_hash) {
  if (!name.empty()) {
    hash += records_hash;
    created_after.push_back(definition.created_after);
  }
}

void LuwName::AddKeys(Prefetch& prefetch) const {
  if (name.empty()) {
    return;
  }
  const stored::System& system = prefetch.catalog.system;
  for (std::string& key : NameKeys(system, name)) {
    prefetch.keys.push_back(std::move(key));
  }
  if (IsBucketDue(system, prefetch.limits, prefetch.now)) {
    prefetch.keys.push_back(keys::NameBucket(absl::ToUnixMicros(prefetch.now)) +
                            name);
  }
}

std::optional<PushOutcome> LuwName::FindAnswer(
    const Transaction& transaction) const {
  for (const std::string& key : NameKeys(transaction.system(), name)) {
    const std::string* value = transaction.Get(key);
    if (value == nullptr) {
      continue;
    }
    const auto receipt = Parse<stored::Receipt>(*value);
    if (!receipt.ok()) {
      return receipt.status();
    }
    const auto was_emptied = [&receipt](Position created) {
      return Number(created) >= receipt->position();
    };
    const bool same = receipt->hash() == hash;
    if (same && std::ranges::any_of(created_after, was_emptied)) {
      if (std::ranges::all_of(created_after, was_emptied)) {
        continue;
      }
      return Error(Reason::kNameReused,
                   fmt::format("the name \"{}\" belongs to LUW {}, and some of "
                               "its DataSources have been emptied since; push "
                               "their records alone, under a new name",
                               name, receipt->position()));
    }
    if (!same) {
      return Error(
          Reason::kNameReused,
          fmt::format(
              "the name \"{}\" belongs to LUW {}, which has other "
              "content; give this LUW a name of its own. If a field was "
              "retyped since, the two may be the same LUW, "
              "which is then stored already",
              name, receipt->position()));
    }
    return FromReceipt(*receipt);
  }
  return std::nullopt;
}

void LuwName::RecordAnswer(const v1::PushResponse& response,
                           Transaction& transaction) const {
  if (name.empty()) {
    return;
  }
  if (IsBucketDue(transaction.system(), transaction.limits(),
                  transaction.now())) {
    transaction.EditSystem().add_name_buckets(
        absl::ToUnixMicros(transaction.now()));
  }
  const auto& buckets = transaction.system().name_buckets();
  stored::Receipt receipt = ToReceipt(response);
  receipt.set_hash(hash);
  transaction.Put(keys::NameBucket(*buckets.rbegin()) + name,
                  receipt.SerializeAsString());
}

absl::StatusOr<bool> IsNameInUse(System& system, const std::string& name) {
  DQ_ASSIGN(const auto receipt_keys,
            system.ReadCatalog([&](const Catalog& catalog) {
              return absl::StatusOr<std::vector<std::string>>(
                  NameKeys(catalog.system, name));
            }));
  if (receipt_keys.empty()) {
    return false;
  }
  DQ_ASSIGN(const auto values, system.store().Get(receipt_keys));
  return std::ranges::any_of(
      values, [](const auto& value) { return value.has_value(); });
}

absl::Status ExpireReceipts(System& system) {
  // However short the names' window is set, a retry may come this late.
  const absl::Duration window =
      std::max(system.limits().luw_name_window, absl::Hours(7 * 24));
  storage::KeyRange rest = keys::Under(keys::kProducers);
  for (bool more = true; more;) {
    DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
      DQ_ASSIGN(const storage::Page page,
                system.store().Scan(rest, system.limits().step_bytes));
      storage::WriteBatch deletions;
      for (const auto& [key, value] : page.items) {
        const auto producer = Parse<stored::Producer>(value);
        if (producer.ok() && absl::FromUnixMicros(producer->time()) + window <
                                 transaction.now()) {
          deletions.Delete(key);
        }
        rest.begin = key + '\0';
      }
      transaction.Write(std::move(deletions));
      more = page.more;
      ExpireNames(transaction);
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

}  // namespace deltaq::server
