#include "tests/bench/deltaq_queue.h"

#include <stdexcept>

#include "deltaq/admin.h"

namespace deltaq::bench {
namespace {

std::string SourceName(size_t index) { return "items" + std::to_string(index); }

void ThrowOnError(const absl::Status& status) {
  if (!status.ok()) {
    throw std::runtime_error(status.ToString());
  }
}

}  // namespace

DeltaQueue::DeltaQueue(const std::string& address, Shape shape)
    : shape_(shape),
      client_(Client::Create({.servers = {address}}).value()),
      producer_(client_) {
  // Connects before the clock starts, as the peers' clients do.
  ThrowOnError(Admin(client_).DescribeServer().status());
}

void DeltaQueue::Create() {
  const Admin admin(client_);
  for (size_t i = 0; i < shape_.sources; ++i) {
    ThrowOnError(admin
                     .ApplySource({.name = SourceName(i),
                                   .process = "AIM",
                                   .fields = ItemFields(),
                                   .keep_state = shape_.state,
                                   .retention = absl::ZeroDuration()})
                     .status());
  }
  const ImageForm images = shape_.state ? ImageForm::kFull : ImageForm::kNative;
  for (size_t i = 0; i < shape_.subscriptions; ++i) {
    Consumer consumer = NewConsumer(i);
    ThrowOnError(admin
                     .CreateSubscription(
                         {consumer.subscription(), {{SourceName(0), images}}})
                     .status());
    Tally none;
    Pull(consumer, {.mode = v1::REQUEST_MODE_INIT}, none);
  }
}

Pusher DeltaQueue::NewPusher() {
  return [this, turn = size_t{0},
          batch =
              RecordBatch(producer_.Describe(SourceName(0)).value().schema)](
             ItemRange items) mutable {
    batch.Clear();
    ThrowOnError(AddItems(items, batch));
    ThrowOnError(
        producer_.Push(SourceName(turn++ % shape_.sources), batch).status());
  };
}

Tally DeltaQueue::Drain() {
  Tally tally;
  for (size_t i = 0; i < shape_.subscriptions; ++i) {
    Consumer consumer = NewConsumer(i);
    while (Pull(consumer, {.max_records = 500'000}, tally)) {
    }
  }
  return tally;
}

Waiter DeltaQueue::NewWaiter() {
  return [consumer = NewConsumer(0)](
             Tally& tally, const std::function<void()>& on_read) mutable {
    if (!Pull(consumer, {.wait = absl::Minutes(1), .records_in_answer = true},
              tally, on_read)) {
      throw std::runtime_error("the waiting consumer got nothing");
    }
  };
}

Consumer DeltaQueue::NewConsumer(size_t subscription) const {
  return {client_, "reader" + std::to_string(subscription)};
}

bool DeltaQueue::Pull(Consumer& consumer, const OpenOptions& options,
                      Tally& tally, const std::function<void()>& on_read) {
  const std::optional<v1::Request> request = consumer.Open(options).value();
  if (!request) {
    return false;
  }
  ThrowOnError(consumer.Read(
      *request, [&](const v1::SourceView&, const RecordBatch& records) {
        tally.Count(records);
        return absl::OkStatus();
      }));
  if (on_read) {
    on_read();
  }
  ThrowOnError(consumer.Acknowledge(*request).status());
  return true;
}

}  // namespace deltaq::bench
