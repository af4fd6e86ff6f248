#include "deltaq/consumer.h"

#include <algorithm>

#include "base/utf8.h"
#include "client/sdk/call.h"
#include "client/sdk/retry.h"
#include "model/codec/package.h"
#include "model/wire/wire.h"

namespace deltaq {
namespace {

using ConsumerStub = v1::Consumer::Stub;

// A longer wait is made of several calls.
constexpr absl::Duration kLongestWait = absl::Minutes(10);

v1::OpenRequest OpenRequestFor(const OpenOptions& options) {
  v1::OpenRequest request;
  request.set_mode(options.mode);
  if (options.through) {
    request.set_through(Number(*options.through));
  }
  request.set_max_luws(options.max_luws);
  request.set_max_records(options.max_records);
  for (const auto& [source, ranges] : options.selections) {
    if (ranges.empty()) {
      continue;
    }
    auto& selections = *request.add_selections();
    selections.set_source(source);
    for (const Range& range : ranges) {
      *selections.add_selections() = ToWire(range);
    }
  }
  return request;
}

// Fills in the call that is about one attempt of a request.
template <typename Message>
Message About(const std::string& subscription, const v1::Request& request) {
  Message message;
  message.set_subscription(subscription);
  message.set_request(request.id());
  message.set_attempt(request.attempt());
  return message;
}

// Turns a request's packages into batches, and reuses their memory.
class Unpacker {
 public:
  Unpacker(const v1::Request& request, const Consumer::Visitor& visit)
      : request_(request), visit_(visit) {}

  absl::Status Deliver(const v1::Records& records) {
    if (view_ == nullptr || view_->source() != records.source()) {
      DQ_TRY(TurnTo(records.source()));
    }
    if (records.columns().schema_id() != batch_->schema().id()) {
      return absl::InternalError("a package of " + records.source() +
                                 " does not have the fields of its request");
    }
    batch_->Clear();
    DQ_TRY(DecodePackage(records.columns().package(), *batch_));
    return visit_(*view_, *batch_);
  }

 private:
  absl::Status TurnTo(const std::string& source) {
    const auto view =
        std::ranges::find(request_.sources(), source, &v1::SourceView::source);
    if (view == request_.sources().end()) {
      return Error(Reason::kInvalidArgument,
                   "the request does not describe " + source +
                       "; read it as Open returned it");
    }
    DQ_ASSIGN(SchemaPtr schema, SchemaOf(*view));
    batch_.emplace(std::move(schema));
    view_ = &*view;
    return absl::OkStatus();
  }

  const v1::Request& request_;
  const Consumer::Visitor& visit_;
  const v1::SourceView* view_ = nullptr;
  std::optional<RecordBatch> batch_;
};

}  // namespace

absl::StatusOr<SchemaPtr> SchemaOf(const v1::SourceView& view) {
  DQ_ASSIGN(std::vector<Field> fields, FromWire(view.fields()));
  return std::make_shared<const Schema>(std::move(fields));
}

Consumer::Consumer(const Client& client, std::string subscription)
    : connection_(client.connection_), subscription_(std::move(subscription)) {}

absl::StatusOr<v1::DescribeSubscriptionResponse> Consumer::Describe(
    const std::optional<v1::Checkpoint>& checkpoint) const {
  v1::DescribeSubscriptionRequest request;
  request.set_subscription(subscription_);
  if (checkpoint) {
    *request.mutable_checkpoint() = *checkpoint;
  }
  return Call(*connection_, &ConsumerStub::DescribeSubscription, request);
}

absl::StatusOr<std::optional<v1::Request>> Consumer::Open(
    const OpenOptions& options) const {
  v1::OpenRequest request = OpenRequestFor(options);
  request.set_system(connection_->options().system);
  request.set_subscription(subscription_);
  request.set_call_id(RandomId());
  if (const auto& held = options.checkpoint ? options.checkpoint : confirmed_) {
    *request.mutable_checkpoint() = *held;
  }
  DQ_TRY(CheckUtf8(request));

  const absl::Time end = absl::Now() + options.wait;
  do {
    // Only a call that is answered shows that a server is there, and so earns
    // the next break its whole patience. Hence a retry does not wait, and
    // neither does a client's first call.
    absl::Duration wait =
        connection_->reached()
            ? std::clamp(end - absl::Now(), absl::ZeroDuration(), kLongestWait)
            : absl::ZeroDuration();
    v1::OpenResponse response;
    DQ_TRY(CallUntilAnswered(
        *connection_, Work::kLong, options.stop,
        [&](Endpoint& endpoint, grpc::ClientContext& context) {
          *request.mutable_wait() = ToWire(std::exchange(wait, {}));
          return endpoint.stub<ConsumerStub>().Open(&context, request,
                                                    &response);
        }));
    if (response.has_request()) {
      return std::move(*response.mutable_request());
    }
  } while (absl::Now() < end);
  return std::nullopt;
}

absl::Status Consumer::Read(const v1::Request& request,
                            const Visitor& visit) const {
  auto read = About<v1::ReadRequest>(subscription_, request);
  read.set_system(connection_->options().system);
  read.set_encoding(v1::ENCODING_COLUMNS);
  Unpacker unpacker(request, visit);
  Retry retry(*connection_);
  while (true) {
    const std::shared_ptr<Endpoint> endpoint = connection_->Current();
    grpc::ClientContext context;
    connection_->Authorize(context);
    const auto stream = endpoint->stub<ConsumerStub>().Read(&context, read);
    for (v1::ReadResponse package; stream->Read(&package);) {
      if (package.has_records()) {
        // On an error, the context's destructor cancels the call.
        DQ_TRY(unpacker.Deliver(package.records()));
      }
      read.set_cursor(package.cursor());
      retry.Progressed();
    }
    absl::Status status = connection_->Outcome(stream->Finish(), context);
    if (status.ok()) {
      return status;
    }
    DQ_TRY(retry.After(*endpoint, status));
  }
}

absl::StatusOr<Position> Consumer::Acknowledge(const v1::Request& request) {
  auto acknowledge = About<v1::AcknowledgeRequest>(subscription_, request);
  DQ_ASSIGN(const v1::AcknowledgeResponse response,
            Call(*connection_, &ConsumerStub::Acknowledge, acknowledge));
  if (request.has_end() && request.mode() != v1::REQUEST_MODE_FULL) {
    confirmed_ = request.end();
  }
  return Position{response.pointer()};
}

absl::Status Consumer::Fail(const v1::Request& request,
                            std::string_view message) const {
  auto fail = About<v1::FailRequest>(subscription_, request);
  fail.set_message(utf8::ReplaceInvalid(message));
  return Call(*connection_, &ConsumerStub::Fail, fail).status();
}

absl::StatusOr<Position> Consumer::Rewind(RequestId request) {
  v1::RewindRequest rewind;
  rewind.set_request(Number(request));
  return Rewind(std::move(rewind));
}

absl::StatusOr<Position> Consumer::Rewind(const v1::Checkpoint& checkpoint) {
  v1::RewindRequest rewind;
  *rewind.mutable_checkpoint() = checkpoint;
  return Rewind(std::move(rewind));
}

absl::StatusOr<Position> Consumer::Rewind(v1::RewindRequest request) {
  request.set_subscription(subscription_);
  DQ_ASSIGN(const v1::RewindResponse response,
            Call(*connection_, &ConsumerStub::Rewind, request));
  confirmed_.reset();
  return Position{response.pointer()};
}

absl::Status Consumer::Reset() {
  v1::ResetRequest request;
  request.set_subscription(subscription_);
  DQ_TRY(Call(*connection_, &ConsumerStub::Reset, request).status());
  confirmed_.reset();
  return absl::OkStatus();
}

}  // namespace deltaq
