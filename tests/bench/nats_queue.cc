// A JetStream stream on files, with asynchronous publishing and a pull consumer
// that acknowledges each fetch at once.

#include <nats/nats.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "tests/bench/queue.h"

namespace deltaq::bench {
namespace {

constexpr int64_t kNatsPatienceMs = 60'000;

void CheckNats(natsStatus status) {
  if (status != NATS_OK) {
    throw std::runtime_error(natsStatus_GetText(status));
  }
}

class JetStream {
 public:
  explicit JetStream(const std::string& address) {
    natsOptions* options = nullptr;
    CheckNats(natsOptions_Create(&options));
    natsOptions_SetURL(options, ("nats://" + address).c_str());
    const natsStatus connected = natsConnection_Connect(&connection_, options);
    natsOptions_Destroy(options);
    CheckNats(connected);
    jsOptions patient;
    jsOptions_Init(&patient);
    patient.Wait = kNatsPatienceMs;
    CheckNats(natsConnection_JetStream(&context_, connection_, &patient));
  }
  JetStream(const JetStream&) = delete;
  JetStream& operator=(const JetStream&) = delete;
  ~JetStream() {
    jsCtx_Destroy(context_);
    natsConnection_Destroy(connection_);
  }

  jsCtx* get() const { return context_; }

 private:
  natsConnection* connection_ = nullptr;
  jsCtx* context_ = nullptr;
};

class NatsStream : public Queue {
 public:
  explicit NatsStream(std::string address) : address_(std::move(address)) {}

  void Create() override {
    const JetStream js(address_);
    jsStreamConfig stream;
    jsStreamConfig_Init(&stream);
    stream.Name = "items";
    stream.Storage = js_FileStorage;
    CheckNats(js_AddStream(nullptr, js.get(), &stream, nullptr, nullptr));
    jsConsumerConfig consumer;
    jsConsumerConfig_Init(&consumer);
    consumer.Durable = "reader";
    consumer.AckPolicy = js_AckAll;
    consumer.MaxAckPending = 100'000;
    CheckNats(js_AddConsumer(nullptr, js.get(), "items", &consumer, nullptr,
                             nullptr));
  }

  Pusher NewPusher() override {
    return [js = std::make_shared<JetStream>(address_),
            line = std::string()](ItemRange items) mutable {
      for (size_t i = items.begin; i < items.end; ++i) {
        line.clear();
        AppendLine(items.all, i, line);
        const auto size = static_cast<int>(line.size());
        CheckNats(items.size() == 1
                      ? js_Publish(nullptr, js->get(), "items", line.data(),
                                   size, nullptr, nullptr)
                      : js_PublishAsync(js->get(), "items", line.data(), size,
                                        nullptr));
      }
      if (items.size() > 1) {
        CheckNats(js_PublishAsyncComplete(js->get(), nullptr));
      }
    };
  }

  Tally Drain() override {
    const JetStream js(address_);
    jsConsumerInfo* info = nullptr;
    CheckNats(js_GetConsumerInfo(&info, js.get(), "items", "reader", nullptr,
                                 nullptr));
    const uint64_t waiting = info->NumPending;
    jsConsumerInfo_Destroy(info);

    natsSubscription* reader = nullptr;
    CheckNats(js_PullSubscribe(&reader, js.get(), "items", "reader", nullptr,
                               nullptr, nullptr));
    Tally tally;
    while (tally.records < waiting) {
      natsMsgList list{};
      const auto count = std::min<uint64_t>(waiting - tally.records, 5000);
      CheckNats(natsSubscription_Fetch(&list, reader, static_cast<int>(count),
                                       kNatsPatienceMs, nullptr));
      for (natsMsg* message : std::span(list.Msgs, list.Count)) {
        tally.CountLines({natsMsg_GetData(message),
                          static_cast<size_t>(natsMsg_GetDataLength(message))});
      }
      CheckNats(natsMsg_AckSync(list.Msgs[list.Count - 1], nullptr, nullptr));
      natsMsgList_Destroy(&list);
    }
    natsSubscription_Destroy(reader);
    return tally;
  }

 private:
  std::string address_;
};

}  // namespace

std::unique_ptr<Queue> NatsQueue(const std::string& address) {
  return std::make_unique<NatsStream>(address);
}

}  // namespace deltaq::bench
