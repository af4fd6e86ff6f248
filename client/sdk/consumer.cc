#include "deltaq/consumer.h"

#include <algorithm>
#include <set>

#include "base/utf8.h"
#include "client/sdk/call.h"
#include "client/sdk/retry.h"
#include "fmt/format.h"
#include "model/codec/package.h"
#include "model/rules/stamps.h"
#include "model/wire/wire.h"

namespace deltaq {
namespace {

using ConsumerStub = v1::Consumer::Stub;

// A longer wait is made of several calls.
constexpr absl::Duration kLongestWait = absl::Minutes(10);
// With this wait, a call comes back at once, but a hold is no error.
constexpr absl::Duration kShortestWait = absl::Microseconds(1);

v1::OpenRequest OpenRequestFor(const OpenOptions& options) {
  v1::OpenRequest request;
  request.set_call_id(RandomId());
  request.set_mode(options.mode);
  if (options.through) {
    request.set_through(Number(*options.through));
  }
  request.set_max_luws(options.max_luws);
  request.set_max_records(options.max_records);
  request.set_accepts_changes(options.accepts_changes);
  request.set_known_request(Number(options.known_request));
  request.set_netting(options.netting);
  if (options.records_in_answer) {
    request.set_records_in_answer(v1::ENCODING_COLUMNS);
  }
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

// Returns the message of a call that concerns one attempt of a request.
template <typename Message>
Message CallFor(const std::string& subscription, const v1::Request& request) {
  Message message;
  message.set_subscription(subscription);
  message.set_request(request.id());
  message.set_attempt(request.attempt());
  return message;
}

// Turns a request's packages into batches, and reuses their memory.
class PackageDecoder {
 public:
  PackageDecoder(const v1::Request& request, const Consumer::Visitor& visit,
                 bool stamps)
      : request_(request), visit_(visit), stamps_(stamps) {}

  absl::Status Deliver(const v1::Records& records) {
    if (view_ == nullptr || view_->source() != records.source()) {
      DQ_TRY(SwitchTo(records.source()));
    }
    if (records.columns().schema_id() != batch_->schema().id()) {
      return absl::InternalError("a package of " + records.source() +
                                 " does not have the fields of its request");
    }
    batch_->Clear();
    DQ_TRY(DecodePackage(records.columns().package(), *batch_));
    delivered_ += batch_->size();
    return visit_(*view_, *batch_);
  }

  // A copy of the state has one record for each of its rows, so we know how
  // many must arrive. An init that lacks some would shrink a target.
  absl::Status CheckComplete() const {
    const bool copies_state =
        (request_.mode() == v1::REQUEST_MODE_INIT ||
         request_.mode() == v1::REQUEST_MODE_FULL) &&
        std::ranges::all_of(request_.sources(), &v1::SourceView::has_state);
    if (!copies_state || !request_.has_totals() ||
        delivered_ == request_.totals().records()) {
      return absl::OkStatus();
    }
    return Error(
        Reason::kDamaged,
        fmt::format("request {} holds {} rows, but its read ended "
                    "after {}",
                    request_.id(), request_.totals().records(), delivered_));
  }

 private:
  absl::Status SwitchTo(const std::string& source) {
    // They come in the request's order.
    const auto& views = request_.sources();
    auto view = std::ranges::find(views.begin() + first_unseen_, views.end(),
                                  source, &v1::SourceView::source);
    if (view == views.end()) {
      view = std::ranges::find(views, source, &v1::SourceView::source);
    }
    if (view == views.end()) {
      return Error(Reason::kInvalidArgument,
                   "the request does not describe " + source +
                       "; read it as Open returned it");
    }
    DQ_ASSIGN(SchemaPtr schema, SchemaOf(*view));
    batch_.emplace(stamps_ ? WithStampFields(*schema) : std::move(schema));
    view_ = &*view;
    first_unseen_ = view - views.begin() + 1;
    return absl::OkStatus();
  }

  const v1::Request& request_;
  const Consumer::Visitor& visit_;
  const bool stamps_;
  const v1::SourceView* view_ = nullptr;
  std::ptrdiff_t first_unseen_ = 0;
  std::optional<RecordBatch> batch_;
  uint64_t delivered_ = 0;
};

// Reads to the end of the call, and resumes it where it breaks.
absl::Status ReadPackages(ServerPool& pool, v1::ReadRequest read,
                          PackageDecoder& decoder) {
  Retry retry(pool);
  while (true) {
    const std::shared_ptr<Endpoint> endpoint = pool.Current();
    grpc::ClientContext context;
    pool.Authorize(context);
    const auto stream = endpoint->stub<ConsumerStub>().Read(&context, read);
    for (v1::ReadResponse package; stream->Read(&package);) {
      // A server of the first release delivers all DataSources to every call.
      const bool is_wanted =
          read.sources().empty() ||
          std::ranges::count(read.sources(), package.records().source()) != 0;
      if (package.has_records() && is_wanted) {
        // On an error, the context's destructor cancels the call.
        DQ_TRY(decoder.Deliver(package.records()));
      }
      read.set_cursor(package.cursor());
      retry.Reset();
    }
    absl::Status status = pool.StatusOf(stream->Finish(), context);
    if (status.ok()) {
      return status;
    }
    DQ_TRY(retry.After(*endpoint, status));
  }
}

}  // namespace

absl::StatusOr<SchemaPtr> SchemaOf(const v1::SourceView& view) {
  DQ_ASSIGN(std::vector<Field> fields, FromWire(view.fields()));
  return std::make_shared<const Schema>(std::move(fields));
}

Consumer::Consumer(const Client& client, std::string subscription)
    : pool_(client.pool_), subscription_(std::move(subscription)) {}

absl::StatusOr<v1::DescribeSubscriptionResponse> Consumer::Describe(
    const std::optional<v1::Checkpoint>& checkpoint) const {
  v1::DescribeSubscriptionRequest request;
  request.set_subscription(subscription_);
  if (checkpoint) {
    *request.mutable_checkpoint() = *checkpoint;
  }
  return Call(*pool_, &ConsumerStub::DescribeSubscription, request);
}

absl::StatusOr<v1::SettleResponse> Consumer::Settle(
    const std::optional<v1::Checkpoint>& checkpoint,
    const SettleOptions& options) {
  v1::SettleRequest request;
  request.set_system(pool_->options().system);
  request.set_subscription(subscription_);
  request.set_replace_unknown_history(options.replace_unknown_history);
  if (checkpoint) {
    *request.mutable_checkpoint() = *checkpoint;
  }
  if (options.open) {
    *request.mutable_open() = OpenRequestFor(*options.open);
    *request.mutable_open()->mutable_wait() = ToWire(
        std::clamp(options.open->wait, absl::ZeroDuration(), kShortestWait));
  }
  DQ_TRY(CheckUtf8(request));

  v1::SettleResponse response;
  const auto call = [&] {
    return CallUntilAnswered(
        *pool_, options.open ? CallLength::kLong : CallLength::kBrief,
        options.open ? options.open->stop : std::stop_token(),
        [&](Endpoint& endpoint, grpc::ClientContext& context) {
          return endpoint.stub<ConsumerStub>().Settle(&context, request,
                                                      &response);
        });
  };
  // An empty time matches no confirmation, so the usual call can never rewind.
  request.mutable_confirm_time();
  absl::Status status = call();
  if (ReasonOf(status) == Reason::kPointerMoved) {
    DQ_ASSIGN(const auto described, Describe());
    *request.mutable_confirm_time() = described.status().confirm_time();
    status = call();
  }
  if (absl::IsUnimplemented(status)) {
    return Error(Reason::kUnsupported,
                 "the server is older than this client and lacks the Settle "
                 "call, which loading needs; upgrade the server");
  }
  DQ_TRY(status);
  confirmed_ = response.status().initialized() ? checkpoint : std::nullopt;

  // Open does the waiting, so that a long wait never settles a second time.
  if (options.open && !response.has_request() &&
      options.open->wait > absl::ZeroDuration()) {
    OpenOptions waiting = *options.open;
    waiting.checkpoint.reset();
    DQ_ASSIGN(std::optional<v1::Request> opened, Open(waiting));
    if (opened) {
      *response.mutable_request() = *std::move(opened);
    }
  }
  return response;
}

absl::StatusOr<std::optional<v1::Request>> Consumer::Open(
    const OpenOptions& options) const {
  v1::OpenRequest request = OpenRequestFor(options);
  request.set_system(pool_->options().system);
  request.set_subscription(subscription_);
  if (const auto& held = options.checkpoint ? options.checkpoint : confirmed_) {
    *request.mutable_checkpoint() = *held;
  }
  DQ_TRY(CheckUtf8(request));

  const absl::Time end = absl::Now() + options.wait;
  v1::OpenResponse response;
  // If the time is up during a hold, a last call without a wait gets the error.
  do {
    const absl::Duration left =
        std::clamp(end - absl::Now(), absl::ZeroDuration(), kLongestWait);
    // Only an answer shows that the server is back, and restarts the time
    // allowed for retries. So a retry does not wait for records, and neither
    // does a client's first call.
    const absl::Duration brief = std::min(left, kShortestWait);
    absl::Duration wait = pool_->reached() ? left : brief;
    DQ_TRY(CallUntilAnswered(
        *pool_, CallLength::kLong, options.stop,
        [&](Endpoint& endpoint, grpc::ClientContext& context) {
          *request.mutable_wait() = ToWire(std::exchange(wait, brief));
          return endpoint.stub<ConsumerStub>().Open(&context, request,
                                                    &response);
        }));
    if (response.has_request()) {
      return std::move(*response.mutable_request());
    }
  } while (absl::Now() < end || response.awaits_snapshot());
  return std::nullopt;
}

absl::Status Consumer::Read(const v1::Request& request, const Visitor& visit,
                            const ReadOptions& options) const {
  PackageDecoder decoder(request, visit, options.stamps);
  if (request.has_packages() && !options.stamps &&
      options.first_sources.empty()) {
    for (const v1::Records& records : request.packages().records()) {
      DQ_TRY(decoder.Deliver(records));
    }
    return absl::OkStatus();
  }
  auto read = CallFor<v1::ReadRequest>(subscription_, request);
  read.set_system(pool_->options().system);
  read.set_encoding(v1::ENCODING_COLUMNS);
  read.set_accepts_large_packages(true);
  read.set_stamps(options.stamps);
  read.set_keeps_track_itself(true);
  std::set<std::string> done;
  for (const std::string& source : options.first_sources) {
    if (done.insert(source).second) {
      v1::ReadRequest of_one = read;
      of_one.add_sources(source);
      DQ_TRY(ReadPackages(*pool_, std::move(of_one), decoder));
    }
  }
  for (const v1::SourceView& view : request.sources()) {
    if (!done.empty() && !done.contains(view.source())) {
      read.add_sources(view.source());
    }
  }
  if (done.empty() || !read.sources().empty()) {
    DQ_TRY(ReadPackages(*pool_, std::move(read), decoder));
  }
  return decoder.CheckComplete();
}

absl::StatusOr<Position> Consumer::Acknowledge(const v1::Request& request) {
  auto acknowledge = CallFor<v1::AcknowledgeRequest>(subscription_, request);
  DQ_ASSIGN(const v1::AcknowledgeResponse response,
            Call(*pool_, &ConsumerStub::Acknowledge, acknowledge));
  if (request.has_end() && request.mode() != v1::REQUEST_MODE_FULL) {
    confirmed_ = request.end();
  }
  return Position{response.pointer()};
}

absl::Status Consumer::Fail(const v1::Request& request,
                            std::string_view message) const {
  auto fail = CallFor<v1::FailRequest>(subscription_, request);
  fail.set_message(utf8::ReplaceInvalid(message));
  return Call(*pool_, &ConsumerStub::Fail, fail).status();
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
            Call(*pool_, &ConsumerStub::Rewind, request));
  confirmed_.reset();
  return Position{response.pointer()};
}

absl::Status Consumer::Reload(const std::vector<std::string>& sources) const {
  v1::ReloadRequest request;
  request.set_subscription(subscription_);
  request.mutable_sources()->Add(sources.begin(), sources.end());
  return Call(*pool_, &ConsumerStub::Reload, request).status();
}

absl::Status Consumer::ReportSetAside(
    const std::map<std::string, uint64_t>& rows) const {
  v1::ReportTargetRequest request;
  request.set_subscription(subscription_);
  request.mutable_set_aside_rows()->insert(rows.begin(), rows.end());
  return Call(*pool_, &ConsumerStub::ReportTarget, request).status();
}

absl::Status Consumer::Reset() {
  v1::ResetRequest request;
  request.set_subscription(subscription_);
  DQ_TRY(Call(*pool_, &ConsumerStub::Reset, request).status());
  confirmed_.reset();
  return absl::OkStatus();
}

}  // namespace deltaq
