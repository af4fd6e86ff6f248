#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "deltaq/producer.h"

namespace deltaq {

// A LUW that fits in one message, and the result of pushing it.
struct EncodedLuw {
  v1::Luw luw;
  // Its size before compression.
  size_t bytes = 0;
  absl::StatusOr<Receipt> result;
};

// A PushBatches call with one message in flight, which is reopened when it
// breaks. It has its own producer id, so its sequence numbers reach the server
// in order. The sending thread does the I/O. Not thread-safe.
class PushStream {
 public:
  explicit PushStream(ServerPool& pool);
  ~PushStream();

  // Gives out the numbers for the next `luws` LUWs. A LUW keeps its number
  // until it has a result, also on another stream: whatever the answer to one
  // copy of a message says, the server may store another.
  v1::Sequence Number(size_t luws);

  // Sends the LUWs as one message, with retries. OK means that the server
  // answered, and that each LUW has its result, unless they were postponed.
  absl::Status Send(const v1::Sequence& sequence,
                    std::span<EncodedLuw* const> encoded_luws,
                    bool may_postpone);

  // After a Send that was OK: null, or why none of its LUWs is stored.
  const v1::PushBatchResponse::Postponed* postponed() const {
    return response_.has_postponed() ? &response_.postponed() : nullptr;
  }

 private:
  class Rpc;

  absl::Status Exchange();

  ServerPool& pool_;
  std::string producer_id_;
  uint64_t next_number_ = 1;
  v1::PushBatchRequest request_;
  v1::PushBatchResponse response_;
  std::unique_ptr<Rpc> rpc_;
};

}  // namespace deltaq
