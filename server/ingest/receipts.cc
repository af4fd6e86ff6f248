#include "server/ingest/receipts.h"

#include <algorithm>

#include "base/wire_error.h"
#include "fmt/format.h"
#include "server/commit/system.h"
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
    transaction.batch.DeleteRange(keys::Under(keys::NameBucket(buckets[0])));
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

void NumberedReceipts::Want(const v1::Sequence& sequence,
                            Transaction& transaction) {
  if (!sequence.producer().empty()) {
    transaction.Want(ProducerKey(sequence));
  }
}

absl::StatusOr<NumberedReceipts> NumberedReceipts::Read(
    const v1::Sequence& sequence, const Transaction& transaction) {
  NumberedReceipts read;
  read.sequence_ = sequence;
  const std::string* value = transaction.Value(ProducerKey(sequence));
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
  if (earlier > kMaxUnanswered) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("the producer has over {} unanswered LUWs; raise "
                             "lowest_unanswered as answers arrive",
                             kMaxUnanswered));
  }
  return read;
}

std::optional<PushOutcome> NumberedReceipts::Find(size_t index) const {
  const auto found = receipts_.find(sequence_.number() + index);
  if (found == receipts_.end()) {
    return std::nullopt;
  }
  return FromReceipt(found->second);
}

void NumberedReceipts::Note(size_t index, const PushOutcome& outcome) {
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

void LuwName::Want(Transaction& transaction) const {
  for (const std::string& key : NameKeys(transaction.system(), name)) {
    transaction.Want(key);
  }
}

std::optional<PushOutcome> LuwName::Find(const Transaction& transaction) const {
  for (const std::string& key : NameKeys(transaction.system(), name)) {
    const std::string* value = transaction.Value(key);
    if (value == nullptr) {
      continue;
    }
    const auto receipt = Parse<stored::Receipt>(*value);
    if (!receipt.ok()) {
      return receipt.status();
    }
    if (receipt->hash() != hash) {
      return Error(
          Reason::kNameReused,
          fmt::format("the name \"{}\" belongs to LUW {}, which has other "
                      "content; give this LUW a name of its own",
                      name, receipt->position()));
    }
    return FromReceipt(*receipt);
  }
  return std::nullopt;
}

void LuwName::Note(const v1::PushResponse& response,
                   Transaction& transaction) const {
  if (name.empty()) {
    return;
  }
  auto& buckets = *transaction.EditSystem().mutable_name_buckets();
  if (buckets.empty() ||
      absl::FromUnixMicros(*buckets.rbegin()) +
              transaction.limits().luw_name_window / kBucketsInWindow <
          transaction.now()) {
    buckets.Add(absl::ToUnixMicros(transaction.now()));
  }
  stored::Receipt receipt = ToReceipt(response);
  receipt.set_hash(hash);
  transaction.Put(keys::NameBucket(*buckets.rbegin()) + name,
                  receipt.SerializeAsString());
}

absl::StatusOr<bool> MayHaveReceipt(System& system,
                                    const v1::Sequence& sequence,
                                    const std::string& name) {
  DQ_ASSIGN(auto receipt_keys, system.Look([&](const Catalog& catalog) {
    return absl::StatusOr<std::vector<std::string>>(
        NameKeys(catalog.system, name));
  }));
  receipt_keys.push_back(ProducerKey(sequence));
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
      for (const auto& [key, value] : page.items) {
        const auto producer = Parse<stored::Producer>(value);
        if (producer.ok() && absl::FromUnixMicros(producer->time()) + window <
                                 transaction.now()) {
          transaction.batch.Delete(key);
        }
        rest.begin = key + '\0';
      }
      more = page.more;
      ExpireNames(transaction);
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

}  // namespace deltaq::server
