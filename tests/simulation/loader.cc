#include "tests/simulation/loader.h"

#include "tests/server/engine/fixture.h"
#include "tests/simulation/target.h"

namespace deltaq::simulation {

Loader::Loader(World& world, std::string name,
               std::map<std::string, Filter> filters)
    : world_(world), name_(std::move(name)), filters_(std::move(filters)) {}

void Loader::Step(int mishaps) {
  if (load_) {
    ReadOn(mishaps);
  } else if (!opening_) {
    Begin(mishaps);
  }
}

void Loader::Begin(int mishaps) {
  if (checkpoints_.size() > 1 && world_.Chance(mishaps)) {
    checkpoints_.resize(1 + world_.Below(checkpoints_.size() - 1));
  } else if (world_.Chance(mishaps / 2)) {
    return Reset();
  }
  v1::DescribeSubscriptionRequest call;
  call.set_subscription(name_);
  if (!checkpoints_.empty()) {
    *call.mutable_checkpoint() = checkpoints_.back();
  }
  const auto described = world_.rig.engine->DescribeSubscription(call);
  if (!described.ok()) {
    return Tolerate(described.status());
  }
  v1::OpenRequest open;
  open.set_subscription(name_);
  if (described->standing() == v1::STANDING_AT_OPEN_REQUEST) {
    return Acknowledge(described->status().open_request());
  }
  if (described->standing() == v1::STANDING_BEHIND) {
    v1::RewindRequest rewind;
    rewind.set_subscription(name_);
    *rewind.mutable_checkpoint() = call.checkpoint();
    const absl::Status status = world_.rig.engine->Rewind(rewind).status();
    ++(*world_.seen)["rewind " + server::Outcome(status)];
    return ReasonOf(status) == Reason::kPurged ? Reset() : Tolerate(status);
  }
  ASSERT_EQ(described->standing() == v1::STANDING_AT_POINTER,
            described->status().initialized())
      << described->DebugString();
  if (world_.Chance(mishaps)) {
    open.set_mode(world_.Chance(50) ? v1::REQUEST_MODE_FULL
                                    : v1::REQUEST_MODE_REPEAT);
  } else if (!described->status().initialized() &&
             !described->status().has_open_request()) {
    open.set_mode(without_data_ ? v1::REQUEST_MODE_INIT_NO_DATA
                                : v1::REQUEST_MODE_INIT);
  } else if (world_.Chance(3 * mishaps)) {
    open.set_max_luws(world_.Below(3));
    open.set_max_records(world_.Below(5));
  }
  Open(open);
}

void Loader::Open(const v1::OpenRequest& call) {
  opening_ = true;
  world_.rig.engine->Open(
      call, [this, mode = call.mode()](const auto& response) {
        if (mode == v1::REQUEST_MODE_INIT && !response.ok() &&
            !IsRetryable(response.status())) {
          without_data_ = true;
        }
        Opened(response);
      });
}

void Loader::Opened(const absl::StatusOr<v1::OpenResponse>& response) {
  opening_ = false;
  caught_up_ = response.ok() && !response->has_request();
  if (!response.ok()) {
    Tolerate(response.status());
  } else if (response->has_request()) {
    load_ = {response->request()};
    cursor_.clear();
  }
}

void Loader::ReadOn(int mishaps) {
  absl::Status status;
  if (!delivery_ || world_.Chance(mishaps)) {
    v1::ReadRequest call;
    call.set_subscription(name_);
    call.set_request(load_->request.id());
    call.set_attempt(load_->request.attempt());
    call.set_cursor(cursor_);
    auto delivery = world_.rig.engine->Read(call);
    status = delivery.status();
    delivery_ = delivery.ok() ? *std::move(delivery) : nullptr;
  }
  const auto package = status.ok() ? delivery_->Next() : status;
  if (!package.ok()) {
    delivery_.reset();
    Tolerate(package.status());
    if (!IsRetryable(package.status()) || world_.Chance(50)) {
      load_.reset();
    }
  } else if (*package) {
    server::Lines& lines = load_->lines[(*package)->records().source()];
    const server::Lines more = server::ToLines((*package)->records().rows());
    lines.insert(lines.end(), more.begin(), more.end());
    cursor_ = (*package)->cursor();
  } else {
    Finish(mishaps);
  }
}

void Loader::Finish(int mishaps) {
  const Load load = *std::exchange(load_, std::nullopt);
  const v1::Request& request = load.request;
  delivery_.reset();
  const auto [first, is_new] = loads_.emplace(request.id(), load);
  if (is_new) {
    unaudited_.push_back(request.id());
  }
  EXPECT_EQ(load.lines, first->second.lines) << "a repeat differs";
  ++(*world_.seen)[is_new ? v1::RequestMode_Name(request.mode()) : "repeat"];
  if (request.state() == v1::REQUEST_STATE_CONFIRMED ||
      world_.Chance(mishaps)) {
    return;
  }
  if (request.mode() == v1::REQUEST_MODE_DELTA) {
    ASSERT_EQ(request.start().SerializeAsString(),
              checkpoints_.back().SerializeAsString());
    checkpoints_.push_back(request.end());
  } else if (request.mode() != v1::REQUEST_MODE_FULL) {
    checkpoints_ = {request.end()};
    without_data_ = world_.Chance(10);
  }
  if (!world_.Chance(mishaps)) {
    Acknowledge(request);
  }
}

void Loader::Acknowledge(const v1::Request& request) {
  v1::AcknowledgeRequest call;
  call.set_subscription(name_);
  call.set_request(request.id());
  call.set_attempt(request.attempt());
  Tolerate(world_.rig.engine->Acknowledge(call).status());
}

void Loader::Reset() {
  v1::ResetRequest call;
  call.set_subscription(name_);
  Tolerate(world_.rig.engine->Reset(call).status());
}

void Loader::Tolerate(const absl::Status& status) {
  if (!status.ok() && !IsRetryable(status)) {
    EXPECT_THAT(server::Outcome(status),
                testing::AnyOf("PURGED", "CUT_OFF", "AWAITS_SETUP",
                               "UNKNOWN_REQUEST", "REQUEST_CLOSED",
                               "IMPOSSIBLE_SUBSCRIPTION", "LIMIT_EXCEEDED"))
        << status;
  }
}

void Loader::Audit() {
  for (const uint64_t id : std::exchange(unaudited_, {})) {
    auto& [request, lines] = loads_.at(id);
    for (const v1::SourceView& view : request.sources()) {
      const Book& book = world_.origins.at(view.source()).book;
      const Filter& filter = filters_.at(view.source());
      const Table& at_end = book.At(request.end().position());
      Target target(view, filter,
                    request.has_start() ? book.At(request.start().position())
                    : request.mode() == v1::REQUEST_MODE_INIT_NO_DATA
                        ? at_end
                        : Table());
      const server::Lines delivered = lines.contains(view.source())
                                          ? lines.at(view.source())
                                          : server::Lines();
      const std::string fault = target.Apply(delivered);
      if (!fault.empty() ||
          target.content() != Target(view, filter, at_end).content()) {
        ADD_FAILURE() << fault << testing::PrintToString(delivered) << " gives "
                      << testing::PrintToString(target.content()) << ", not "
                      << testing::PrintToString(
                             Target(view, filter, at_end).content())
                      << "\n"
                      << view.ShortDebugString() << "\n"
                      << request.end().ShortDebugString() << " from "
                      << request.start().position();
      }
    }
  }
}

void Loader::AuditFinal() const {
  ASSERT_FALSE(checkpoints_.empty());
  v1::DescribeSubscriptionRequest call;
  call.set_subscription(name_);
  const auto described = world_.rig.engine->DescribeSubscription(call).value();
  EXPECT_EQ(described.status().pending().records(), 0);
  for (const v1::SourceView& view : described.sources()) {
    const Book& book = world_.origins.at(view.source()).book;
    const Filter& filter = filters_.at(view.source());
    EXPECT_EQ(
        Target(view, filter, book.At(checkpoints_.back().position())).content(),
        Target(view, filter, book.latest()).content());
  }
}

}  // namespace deltaq::simulation
