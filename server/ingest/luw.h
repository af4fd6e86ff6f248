#pragma once

// What every LUW does in its commit, whether it is small or large.

#include <optional>
#include <string>
#include <vector>

#include "server/ingest/receipts.h"

namespace deltaq::server {

// All of a LUW but its records.
struct LuwHeader {
  void Want(Transaction& transaction) const;

  // The LUW's answer if it needs no storing: a receipt, or an extractor's
  // refusal.
  std::optional<PushOutcome> Preempt(const Transaction& transaction) const;

  // Its line in the entry of `source`, one of those in which it queues records.
  stored::Luw Describe(Position position, const std::string& source,
                       std::vector<std::string> queued_sources) const;

  // Takes the next position. `response` has the counts.
  v1::PushResponse Conclude(v1::PushResponse response,
                            Transaction& transaction) const;

  LuwName name;
  std::optional<v1::ExtractorRun> extractor;
  bool snapshot = false;
  Position reverses{};
};

}  // namespace deltaq::server
