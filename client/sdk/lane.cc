#include "client/sdk/lane.h"

#include "base/wire_error.h"
#include "client/sdk/call.h"
#include "client/sdk/packing.h"
#include "client/sdk/retry.h"

namespace deltaq {

// It uses the asynchronous API, which alone can put a deadline on one message
// of a stream, and can start the read together with the write.
class Lane::Stream {
 public:
  Stream(Connection& connection, std::shared_ptr<Endpoint> endpoint)
      : connection_(connection), endpoint_(std::move(endpoint)) {
    connection.Authorize(context_);
    call_ = endpoint_->stub<v1::Producer::Stub>().AsyncPushBatches(
        &context_, &queue_, this);
    started_ = Await(1);
    if (started_) {
      connection.set_reached();
    }
  }

  ~Stream() {
    if (!finished_) {
      context_.TryCancel();
      Finish().IgnoreError();
    }
  }

  const std::shared_ptr<Endpoint>& endpoint() const { return endpoint_; }
  // If not, nothing can have reached the server.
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
      return TimeoutError(connection_.options().timeout);
    }
    return status.ok() ? absl::UnavailableError("the server ended the stream")
                       : status;
  }

 private:
  // Whether all the operations succeeded. None is pending afterwards.
  bool Await(int operations) {
    const auto deadline = DeadlineIn(connection_.options().timeout);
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
    return connection_.Outcome(status, context_);
  }

  Connection& connection_;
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

Lane::Lane(Connection& connection) : connection_(connection) {
  request_.set_system(connection.options().system);
  request_.mutable_sequence()->set_producer(RandomId());
}

Lane::~Lane() = default;

absl::Status Lane::Send(std::span<Parcel* const> parcels) {
  request_.mutable_sequence()->set_number(next_number_);
  request_.mutable_sequence()->set_lowest_unanswered(next_number_);
  next_number_ += parcels.size();

  // The message only borrows the LUWs.
  auto& luws = *request_.mutable_luws();
  for (Parcel* parcel : parcels) {
    luws.UnsafeArenaAddAllocated(&parcel->luw);
  }
  absl::Status status = Exchange();
  luws.UnsafeArenaExtractSubrange(0, luws.size(), nullptr);
  DQ_TRY(status);

  for (size_t i = 0; i < parcels.size(); ++i) {
    const auto& result = response_.results(static_cast<int>(i));
    if (result.has_stored()) {
      parcels[i]->result = ReceiptFrom(result.stored());
    } else {
      parcels[i]->result = FromWire(result.refused());
    }
  }
  return status;
}

absl::Status Lane::Exchange() {
  Retry retry(connection_);
  Doubt doubt;
  while (true) {
    const std::shared_ptr<Endpoint> endpoint = connection_.Current();
    if (!stream_ || stream_->endpoint() != endpoint) {
      stream_ = std::make_unique<Stream>(connection_, endpoint);
    }
    absl::Status status = stream_->Exchange(request_, response_);
    if (status.ok() && response_.results_size() != request_.luws_size()) {
      status = absl::InternalError("the server did not answer every LUW");
    }
    if (status.ok()) {
      return status;
    }
    if (stream_->started()) {
      doubt.Note(status);
    }
    stream_.reset();
    if (status = retry.After(*endpoint, status); !status.ok()) {
      return doubt.Qualify(status);
    }
  }
}

}  // namespace deltaq
