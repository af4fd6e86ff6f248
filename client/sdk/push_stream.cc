#include "client/sdk/push_stream.h"

#include "base/wire_error.h"
#include "client/sdk/call.h"
#include "client/sdk/packing.h"
#include "client/sdk/retry.h"

namespace deltaq {

// One gRPC call. It uses the asynchronous API, which alone can put a deadline
// on one message of a stream, and can start the read together with the write.
class PushStream::Rpc {
 public:
  Rpc(ServerPool& pool, std::shared_ptr<Endpoint> endpoint)
      : pool_(pool), endpoint_(std::move(endpoint)) {
    pool.Authorize(context_);
    call_ = endpoint_->stub<v1::Producer::Stub>().AsyncPushBatches(
        &context_, &queue_, this);
    started_ = Await(1);
    if (started_) {
      pool.set_reached();
    }
  }

  ~Rpc() {
    if (!finished_) {
      context_.TryCancel();
      Finish().IgnoreError();
    }
  }

  const std::shared_ptr<Endpoint>& endpoint() const { return endpoint_; }
  // If the call has not started, nothing can have reached the server.
  bool started() const { return started_; }

  // After an error, the stream is of no more use.
  absl::Status Exchange(const v1::PushBatchRequest& request,
                        v1::PushBatchResponse& response) {
    if (started_) {
      call_->Write(request, this);
      call_->Read(&response, this);
      if (Await(2) && !timed_out_) {
        return absl::OkStatus();
      }
    }
    const absl::Status status = Finish();
    if (timed_out_) {
      return TimeoutError(pool_.options().timeout);
    }
    return status.ok() ? absl::UnavailableError("the server ended the stream")
                       : status;
  }

 private:
  // Whether all the operations succeeded. None is pending afterwards.
  bool Await(int operations) {
    const auto deadline = DeadlineIn(pool_.options().timeout);
    bool all_ok = true;
    for (; operations > 0; --operations) {
      void* tag = nullptr;
      bool ok = false;
      if (queue_.AsyncNext(&tag, &ok, deadline) ==
          grpc::CompletionQueue::TIMEOUT) {
        timed_out_ = true;
        context_.TryCancel();
        queue_.Next(&tag, &ok);
      }
      all_ok = all_ok && ok;
    }
    return all_ok;
  }

  absl::Status Finish() {
    finished_ = true;
    grpc::Status status;
    call_->Finish(&status, this);
    Await(1);
    return pool_.StatusOf(status, context_);
  }

  ServerPool& pool_;
  const std::shared_ptr<Endpoint> endpoint_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::PushBatchRequest,
                                                v1::PushBatchResponse>>
      call_;
  bool started_ = false;
  bool timed_out_ = false;
  bool finished_ = false;
};

PushStream::PushStream(ServerPool& pool)
    : pool_(pool), producer_id_(RandomId()) {
  request_.set_system(pool.options().system);
}

PushStream::~PushStream() = default;

v1::Sequence PushStream::Number(size_t luws) {
  v1::Sequence sequence;
  sequence.set_producer(producer_id_);
  sequence.set_number(next_number_);
  sequence.set_lowest_unanswered(next_number_);
  next_number_ += luws;
  return sequence;
}

absl::Status PushStream::Send(const v1::Sequence& sequence,
                              std::span<EncodedLuw* const> encoded_luws,
                              bool may_postpone) {
  request_.set_postpone_if_locked(may_postpone);
  *request_.mutable_sequence() = sequence;

  // The message only borrows the LUWs.
  auto& luws = *request_.mutable_luws();
  for (EncodedLuw* encoded : encoded_luws) {
    luws.UnsafeArenaAddAllocated(&encoded->luw);
  }
  absl::Status status = Exchange();
  luws.UnsafeArenaExtractSubrange(0, luws.size(), nullptr);
  DQ_TRY(status);

  if (postponed() != nullptr) {
    // Under the old id, the next message would declare these LUWs answered.
    producer_id_ = RandomId();
    return status;
  }
  for (size_t i = 0; i < encoded_luws.size(); ++i) {
    const auto& result = response_.results(static_cast<int>(i));
    if (result.has_stored()) {
      encoded_luws[i]->result = ReceiptFrom(result.stored());
    } else {
      encoded_luws[i]->result = FromWire(result.refused());
    }
  }
  return status;
}

absl::Status PushStream::Exchange() {
  Retry retry(pool_);
  OutcomeTracker outcome;
  while (true) {
    const std::shared_ptr<Endpoint> endpoint = pool_.Current();
    if (!rpc_ || rpc_->endpoint() != endpoint) {
      rpc_ = std::make_unique<Rpc>(pool_, endpoint);
    }
    absl::Status status = rpc_->Exchange(request_, response_);
    if (status.ok() && !postponed() &&
        response_.results_size() != request_.luws_size()) {
      status = absl::InternalError("the server did not answer every LUW");
    }
    if (status.ok()) {
      return status;
    }
    if (rpc_->started()) {
      outcome.Note(status);
    }
    // If the LUWs were postponed now, the next Send would not know that they
    // may be stored.
    if (outcome.maybe_stored()) {
      request_.set_postpone_if_locked(false);
    }
    rpc_.reset();
    if (status = retry.After(*endpoint, status); !status.ok()) {
      return outcome.Annotate(status);
    }
  }
}

}  // namespace deltaq
