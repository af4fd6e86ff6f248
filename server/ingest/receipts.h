#pragma once

// Receipts make a retry safe: a LUW that has been answered gets that answer
// again.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "deltaq/v1/producer.pb.h"
#include "server/commit/transaction.h"

namespace deltaq::server {

using PushOutcome = absl::StatusOr<v1::PushResponse>;

absl::Status CheckSequence(const v1::Sequence& sequence);
absl::Status CheckLuwName(const std::string& name);

// The answers to one producer's numbered LUWs. Refusals are among them, or a
// late copy of a refused LUW could still be stored. Without a producer, it
// keeps none.
class NumberedReceipts {
 public:
  static void Want(const v1::Sequence& sequence, Transaction& transaction);
  // Refuses a number that the producer has declared answered.
  static absl::StatusOr<NumberedReceipts> Read(const v1::Sequence& sequence,
                                               const Transaction& transaction);

  // `index` counts the LUWs of the sequence's message.
  std::optional<PushOutcome> Find(size_t index) const;
  void Note(size_t index, const PushOutcome& outcome);
  void Save(Transaction& transaction) const;

 private:
  v1::Sequence sequence_;
  std::map<uint64_t, stored::Receipt> receipts_;
  bool changed_ = false;
};

// A LUW's name, or empty, with the hash of its content.
struct LuwName {
  void Want(Transaction& transaction) const;
  // The first answer, or an error if the name was given to other content.
  std::optional<PushOutcome> Find(const Transaction& transaction) const;
  void Note(const v1::PushResponse& response, Transaction& transaction) const;

  std::string name;
  uint64_t hash = 0;
};

class System;

// Whether a receipt may answer such a LUW. Reads the store, off the writer.
absl::StatusOr<bool> MayHaveReceipt(System& system,
                                    const v1::Sequence& sequence,
                                    const std::string& name);

// Drops the names and the producers that are older than the window.
absl::Status ExpireReceipts(System& system);

}  // namespace deltaq::server
