#include "tests/simulation/loader.h"

#include <algorithm>
#include <utility>

#include "fmt/format.h"
#include "google/protobuf/util/message_differencer.h"
#include "model/wire/wire.h"
#include "tests/server/engine/fixture.h"
#include "tests/simulation/encoding.h"

namespace deltaq::simulation {
namespace {

using google::protobuf::util::MessageDifferencer;

}  // namespace

Loader::Loader(World& world, std::string subscription)
    : world_(world), subscription_(std::move(subscription)) {}

void Loader::Step(int mishaps) {
  if (reading_) {
    Read(mishaps);
  } else if (!opening_) {
    Begin(mishaps);
  } else if (watch_ && (mishaps == 0 || world_.dice.Chance(20))) {
    StopWaiting();
  }
}

void Loader::Begin(int mishaps) {
  Dice& dice = world_.dice;
  if (backups_.size() > 1 && dice.Chance(mishaps)) {
    // The target is restored from a backup.
    backups_.resize(1 + dice.Below(backups_.size() - 1));
  } else if (dice.Chance(mishaps / 4)) {
    // The target is dropped.
    backups_.clear();
  } else if (dice.Chance(mishaps / 2)) {
    return Reset();
  }
  const v1::Standing standing = ReadStatus();
  if (!backups_.empty() && status_.initialized() && dice.Chance(mishaps)) {
    SettleWrongTarget();
  } else if (dice.Chance(75)) {
    if (Settle(standing)) {
      Open(DrawOpen(mishaps));
    }
  } else if (IsTargetLost()) {
    // From here on, it acts as a consumer that does its own settling.
    Reset();
  } else if (standing == v1::STANDING_AT_OPEN_REQUEST) {
    Acknowledge(committed_);
  } else if (standing == v1::STANDING_BEHIND) {
    Rewind();
  } else {
    Open(DrawOpen(mishaps));
  }
}

bool Loader::Settle(v1::Standing standing) {
  v1::SettleRequest call;
  call.set_subscription(subscription_);
  if (!backups_.empty()) {
    *call.mutable_checkpoint() = checkpoint();
  }
  const Prediction prediction = PredictSettle(standing);
  const auto response = world_.engine().Settle(call);
  world_.Expect("settle", response.status(), prediction);
  const uint64_t open_request = status_.open_request().id();
  if (standing == v1::STANDING_AT_OPEN_REQUEST) {
    NoteConfirmation();
  }
  if (!response.ok()) {
    if (!IsRetryable(response.status())) {
      Reset();
    }
    return false;
  }
  const bool acknowledges = standing == v1::STANDING_AT_OPEN_REQUEST;
  const bool rewinds = standing == v1::STANDING_BEHIND;
  EXPECT_EQ(response->acknowledged_request(), acknowledges ? open_request : 0);
  EXPECT_EQ(response->has_rewound_from(), rewinds);
  EXPECT_EQ(response->rewound_from(), rewinds ? status_.pointer() : 0);
  if (acknowledges || rewinds) {
    world_.Count(rewinds ? "settle that rewound" : "settle that acknowledged");
    EXPECT_EQ(ReadStatus(), v1::STANDING_AT_POINTER);
    EXPECT_FALSE(status_.has_open_request());
  }
  EXPECT_EQ(response->status().pointer(), status_.pointer());
  EXPECT_EQ(response->status().initialized(), status_.initialized());
  EXPECT_EQ(response->status().open_request().id(),
            status_.open_request().id());
  EXPECT_EQ(response->sources_size(), static_cast<int>(parts().size()));
  return true;
}

void Loader::SettleWrongTarget() {
  v1::SettleRequest call;
  call.set_subscription(subscription_);
  // This allows only an init to overwrite the target, and none is due.
  call.set_replace_unknown_history(world_.dice.Chance(50));
  v1::Checkpoint& wrong = *call.mutable_checkpoint() = checkpoint();
  if (world_.dice.Chance(50)) {
    wrong.set_epoch(wrong.epoch() + 1);
  } else {
    wrong.set_subscription("another");
  }
  Prediction prediction;
  prediction.RefuseIf(true, "CHECKPOINT_CONFLICT");
  world_.Expect("settle wrong target", world_.engine().Settle(call).status(),
                prediction);
}

v1::OpenRequest Loader::DrawOpen(int mishaps) {
  Dice& dice = world_.dice;
  v1::OpenRequest call;
  call.set_subscription(subscription_);
  call.set_accepts_changes(!dice.Chance(2 * mishaps));
  if (dice.Chance(mishaps)) {
    call.set_mode(dice.Chance(50) ? v1::REQUEST_MODE_FULL
                                  : v1::REQUEST_MODE_REPEAT);
  } else if (!status_.initialized() && !status_.has_open_request()) {
    call.set_mode(without_data_ ? v1::REQUEST_MODE_INIT_NO_DATA
                                : v1::REQUEST_MODE_INIT);
  } else if (dice.Chance(3 * mishaps)) {
    call.set_max_luws(dice.Below(3));
    call.set_max_records(dice.Below(5));
  }
  if (dice.Chance(50)) {
    call.set_records_in_answer(DrawEncoding());
  }
  waits_ = mishaps != 0 && dice.Chance(70);
  full_requests_ += call.mode() == v1::REQUEST_MODE_FULL ? 1 : 0;
  return call;
}

v1::Encoding Loader::DrawEncoding() {
  return world_.dice.Chance(50) ? v1::ENCODING_ROWS : v1::ENCODING_COLUMNS;
}

void Loader::Open(const v1::OpenRequest& call) {
  if (!status_.has_open_request()) {
    parts_at_open_ = parts();
  }
  opening_ = {.call = call,
              .sources = simulated_.sources,
              .forced_purges = world_.forced_purges,
              .redefinitions = world_.redefinitions};
  for (const Subscribed& part : opening_->sources) {
    opening_->reads_queue |=
        !world_.sources.at(part.source).definition().keep_state();
  }
  opening_->prediction = PredictOpen(*opening_);
  world_.engine().Open(call,
                       [this](const auto& reply) { opening_->reply = reply; });
}

void Loader::WaitForRecords(Opening opening) {
  opening_ = std::move(opening);
  opening_->reply.reset();
  const auto accept_offer = [this]() -> server::Reply<v1::OpenResponse> {
    watch_.reset();
    world_.Count("delta opened with its push");
    return [this](const auto& reply) { opening_->reply = reply; };
  };
  watch_ = world_.engine().Watch({.call = opening_->call,
                                  .wake = [this] { StopWaiting(); },
                                  .accept_offer = accept_offer});
}

void Loader::StopWaiting() {
  watch_.reset();
  opening_.reset();
}

void Loader::TakeReply() {
  if (!opening_ || !opening_->reply) {
    return;
  }
  Opening opening = *std::exchange(opening_, std::nullopt);
  const absl::StatusOr<v1::OpenResponse>& reply = *opening.reply;
  if (IsRetryable(reply.status())) {
    return;
  }
  if (!opening.prediction.Allows(server::Outcome(reply))) {
    AllowForWaiting(opening);
  }
  if (world_.verbose) {
    fmt::print("{}: open {}, request {}\n", server::Outcome(reply),
               opening.call.ShortDebugString(),
               reply.ok() ? reply->request().id() : 0);
  }
  world_.Expect("open", reply.status(), opening.prediction);
  if (!reply.ok()) {
    const v1::RequestMode mode = opening.call.mode();
    if (mode == v1::REQUEST_MODE_UNSPECIFIED &&
        server::Outcome(reply) == "PURGED") {
      // The change can never be delivered.
      Reset();
    }
    without_data_ = without_data_ || mode == v1::REQUEST_MODE_INIT;
    return;
  }
  caught_up_ = reply->request().id() == 0;
  if (!caught_up_) {
    const v1::Request& request = reply->request();
    CheckViews(request);
    EXPECT_TRUE(opening.call.accepts_changes() || !request.changes());
    reading_ = opened_.at(request.id());
    reading_->request = request;
    encoding_ = request.has_packages() ? opening.call.records_in_answer()
                                       : DrawEncoding();
    cursor_.clear();
  } else if (waits_) {
    WaitForRecords(std::move(opening));
  }
}

// An ordinary delta is planned when it is asked for, and any other request when
// it is committed.
const std::vector<Part>& Loader::PartsOf(const v1::Request& request) const {
  if (request.mode() == v1::REQUEST_MODE_DELTA && !request.changes()) {
    return parts_at_open_;
  }
  return std::prev(std::ranges::upper_bound(
                       simulated_.periods, FromWire(request.open_time()), {},
                       &SimulatedSubscription::Period::begin))
      ->parts;
}

void Loader::CheckViews(const v1::Request& request) {
  const Load& first =
      opened_
          .try_emplace(request.id(), Load{.request = request,
                                          .parts = PartsOf(request),
                                          .held = simulated_.confirmed})
          .first->second;
  ASSERT_EQ(request.sources_size(), static_cast<int>(first.parts.size()));
  for (int i = 0; i < request.sources_size(); ++i) {
    const v1::SourceView& view = request.sources(i);
    EXPECT_TRUE(MessageDifferencer::Equals(view, first.request.sources(i)))
        << "a repeat has other fields than its request";
    const Part& part = first.parts[i];
    v1::SourceView predicted = part.subscribed.View(*part.definition);
    // The Auditor checks these two.
    predicted.set_has_state(view.has_state());
    if (view.has_change() && request.changes()) {
      *predicted.mutable_change() = view.change();
    }
    EXPECT_TRUE(MessageDifferencer::Equals(view, predicted))
        << "the request has " << view.ShortDebugString() << ", not "
        << predicted.ShortDebugString();
  }
}

void Loader::Rewind() {
  v1::RewindRequest call;
  call.set_subscription(subscription_);
  *call.mutable_checkpoint() = checkpoint();
  const Prediction prediction = PredictRewind();
  const absl::Status status = world_.engine().Rewind(call).status();
  world_.Expect("rewind", status, prediction);
  if (!status.ok() && !IsRetryable(status)) {
    Reset();
  }
}

void Loader::Reset() {
  v1::ResetRequest call;
  call.set_subscription(subscription_);
  world_.Expect("reset", world_.engine().Reset(call).status());
}

void Loader::Read(int mishaps) {
  const v1::Request& request = reading_->request;
  if (request.has_packages()) {
    world_.Count("records in the answer");
    for (const v1::Records& records : request.packages().records()) {
      Keep(records);
    }
    return Commit(mishaps);
  }
  absl::Status status;
  // After a broken stream, reading resumes at the cursor.
  if (!delivery_ || world_.dice.Chance(mishaps)) {
    v1::ReadRequest call;
    call.set_subscription(subscription_);
    call.set_request(request.id());
    call.set_attempt(request.attempt());
    call.set_encoding(encoding_);
    call.set_cursor(cursor_);
    auto delivery = world_.engine().Read(call);
    status = delivery.status();
    delivery_ = delivery.ok() ? *std::move(delivery) : nullptr;
  }
  const auto package = status.ok() ? delivery_->Next() : status;
  ExpectOfRequest("read", package.status(), request);
  if (!package.ok()) {
    delivery_.reset();
    if (!IsRetryable(package.status()) || world_.dice.Chance(50)) {
      reading_.reset();
    }
  } else if (!*package) {
    Commit(mishaps);
  } else if ((*package)->has_records()) {
    Keep((*package)->records());
    cursor_ = (*package)->cursor();
    if (world_.dice.Chance(20)) {
      delivery_->FreeHeldBytes();
    }
  }
}

void Loader::Keep(const v1::Records& records) {
  EXPECT_EQ(records.has_columns(), encoding_ == v1::ENCODING_COLUMNS);
  world_.Count(records.has_columns() ? "columns read" : "rows read");
  const auto& views = reading_->request.sources();
  const auto view =
      std::ranges::find(views, records.source(), &v1::SourceView::source);
  ASSERT_TRUE(view != views.end()) << records.source();
  std::ranges::move(DecodeLines(records, *view),
                    std::back_inserter(reading_->lines[records.source()]));
}

void Loader::Commit(int mishaps) {
  Load load = *std::exchange(reading_, std::nullopt);
  const v1::Request& request = load.request;
  delivery_.reset();
  load.discarded = DiscardedSources(request);
  load.follows = backups_.empty() ? 0 : loaded_request();
  for (const v1::SourceView& view : request.sources()) {
    load.lines.try_emplace(view.source());
  }
  const auto [first, is_new] = loads_.emplace(request.id(), load);
  if (is_new) {
    new_loads_.push_back(load);
  }
  for (const v1::SourceView& view : request.sources()) {
    EXPECT_TRUE(load.discarded.contains(view.source()) ||
                load.lines[view.source()] == first->second.lines[view.source()])
        << "a repeat differs";
  }
  world_.Count(is_new ? v1::RequestMode_Name(request.mode()) : "repeat");
  // The loader may die before the target's commit, or after it.
  if (request.state() == v1::REQUEST_STATE_CONFIRMED ||
      world_.dice.Chance(mishaps)) {
    return;
  }
  if (request.mode() == v1::REQUEST_MODE_DELTA) {
    ASSERT_EQ(request.start().SerializeAsString(),
              checkpoint().SerializeAsString());
    backups_.push_back({request.end(), request.id()});
    committed_ = request;
  } else if (request.mode() != v1::REQUEST_MODE_FULL) {
    backups_ = {{request.end(), request.id()}};
    committed_ = request;
    without_data_ = world_.dice.Chance(10);
  }
  if (!world_.dice.Chance(mishaps)) {
    Acknowledge(request);
  }
}

void Loader::Acknowledge(const v1::Request& request) {
  v1::AcknowledgeRequest call;
  call.set_subscription(subscription_);
  call.set_request(request.id());
  call.set_attempt(request.attempt());
  const absl::Status status = world_.engine().Acknowledge(call).status();
  if (request.mode() != v1::REQUEST_MODE_FULL) {
    NoteConfirmation();
  }
  ExpectOfRequest("acknowledge", status, request);
}

void Loader::NoteConfirmation() {
  const v1::SubscriptionStatus status =
      world_.ReadSubscriptionStatus(subscription_);
  if (status.initialized() && !status.has_open_request()) {
    confirmed_ = backups_.back();
    simulated_.confirmed = opened_.at(confirmed_.request).parts;
  }
}

v1::Standing Loader::ReadStatus() {
  v1::DescribeSubscriptionRequest call;
  call.set_subscription(subscription_);
  if (!backups_.empty()) {
    *call.mutable_checkpoint() = checkpoint();
  }
  v1::DescribeSubscriptionResponse response = world_.ReadSubscription(call);
  status_ = std::move(*response.mutable_status());
  forced_purges_at_status_ = world_.forced_purges;
  CheckChangedSources();
  if (status_.initialized() && confirmed_.request == committed_.id() &&
      status_.pointer() == committed_.end().position()) {
    last_confirmed_ = committed_;
  } else if (last_confirmed_ &&
             (!status_.initialized() ||
              status_.pointer() != last_confirmed_->end().position())) {
    last_confirmed_.reset();
  }
  EXPECT_EQ(response.standing(), PredictStanding())
      << call.ShortDebugString() << " against " << status_.ShortDebugString();
  return response.standing();
}

void Loader::CheckChangedSources() const {
  for (const auto& [name, source] : world_.sources) {
    const Part* held = FindPart(simulated_.confirmed, name);
    const Part* wanted = FindPart(parts(), name);
    const bool changed =
        std::ranges::count(status_.changed_sources(), name) != 0;
    if (!status_.initialized() || wanted == nullptr) {
      EXPECT_EQ(changed, status_.initialized() && held != nullptr) << name;
    } else if (changed) {
      EXPECT_TRUE(held == nullptr || *held != *wanted)
          << name << " is unchanged";
    } else {
      EXPECT_FALSE(wanted->NeedsEarlierRows(held)) << name << " has changed";
    }
  }
}

bool Loader::IsTargetLost() const {
  return status_.initialized() &&
         (backups_.empty() || PredictStanding() == v1::STANDING_OTHER_INIT);
}

}  // namespace deltaq::simulation
