#pragma once

// Receipts make a retry safe: a LUW that has been answered gets that answer
// again. A LUW is recognised by its producer's number for it, or by its name.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "deltaq/v1/producer.pb.h"
#include "server/commit/system.h"

namespace deltaq::server {

using PushOutcome = absl::StatusOr<v1::PushResponse>;

absl::Status CheckSequence(const v1::Sequence& sequence);
absl::Status CheckLuwName(const std::string& name);

// The answers to one producer's numbered LUWs. Refusals are among them, or a
// late copy of a refused LUW could still be stored. For a sequence without a
// producer, nothing is kept.
class NumberedReceipts {
 public:
  static void AddKeys(const v1::Sequence& sequence, Prefetch& prefetch);
  // Refuses a number that the producer has declared answered.
  // If a message is stored in parts, `place_in_message` is where this one
  // begins.
  static absl::StatusOr<NumberedReceipts> Read(const v1::Sequence& sequence,
                                               size_t place_in_message,
                                               const Transaction& transaction);

  // `index` counts the LUWs of the sequence's message from 0. A retryable error
  // is no answer, and is not recorded.
  std::optional<PushOutcome> FindAnswer(size_t index) const;
  void RecordAnswer(size_t index, const PushOutcome& outcome);
  void Save(Transaction& transaction) const;

 private:
  v1::Sequence sequence_;
  std::map<uint64_t, stored::Receipt> receipts_;
  bool changed_ = false;
};

// A LUW's name, which may be empty, with the hash of its content.
struct LuwName {
  // Adds the records of one DataSource to the content.
  void AddPart(const Definition& definition, uint64_t records_hash);
  void AddKeys(Prefetch& prefetch) const;
  // Returns the first answer, or an error if the name belongs to other content.
  // A LUW whose DataSources have all been emptied since does not count.
  std::optional<PushOutcome> FindAnswer(const Transaction& transaction) const;
  void RecordAnswer(const v1::PushResponse& response,
                    Transaction& transaction) const;

  std::string name;
  uint64_t hash = 0;
  // The `created_after` of each of its DataSources.
  std::vector<Position> created_after;
};

// Whether a stored LUW has this name. It reads the store, outside any commit.
absl::StatusOr<bool> IsNameInUse(System& system, const std::string& name);

// Drops the names and the producers that are too old to be remembered.
absl::Status ExpireReceipts(System& system);

}  // namespace deltaq::server
