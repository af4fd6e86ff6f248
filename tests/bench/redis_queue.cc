// A Redis stream. A push is one pipelined transaction. The consumer keeps its
// pointer in a key, which is cheaper than a consumer group's XACK.

#include <hiredis/hiredis.h>

#include <array>
#include <stdexcept>
#include <utility>

#include "tests/bench/queue.h"

namespace deltaq::bench {
namespace {

class RedisConnection {
 public:
  using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

  explicit RedisConnection(const std::string& address)
      : context_(redisConnect(address.substr(0, address.find(':')).c_str(),
                              std::stoi(address.substr(address.find(':') + 1))),
                 redisFree) {}

  template <typename... Words>
  void Send(const Words&... words) {
    std::array<const char*, sizeof...(words)> starts = {
        std::string_view(words).data()...};
    const std::array sizes = {std::string_view(words).size()...};
    redisAppendCommandArgv(context_.get(), sizes.size(), starts.data(),
                           sizes.data());
    ++unanswered_;
  }

  // Waits for every reply, and returns the last.
  Reply Receive() {
    Reply reply(nullptr, freeReplyObject);
    for (; unanswered_ > 0; --unanswered_) {
      void* next = nullptr;
      if (redisGetReply(context_.get(), &next) != REDIS_OK) {
        throw std::runtime_error(context_->errstr);
      }
      reply.reset(static_cast<redisReply*>(next));
      if (reply->type == REDIS_REPLY_ERROR) {
        throw std::runtime_error(reply->str);
      }
    }
    return reply;
  }

 private:
  std::unique_ptr<redisContext, decltype(&redisFree)> context_;
  size_t unanswered_ = 0;
};

// Returns the id of the last entry.
std::string CountEntries(const redisReply& entries, Tally& tally) {
  for (size_t i = 0; i < entries.elements; ++i) {
    const redisReply* text = entries.element[i]->element[1]->element[1];
    tally.CountLines({text->str, text->len});
  }
  return entries.element[entries.elements - 1]->element[0]->str;
}

class RedisStream : public Queue {
 public:
  RedisStream(std::string address, bool blobs)
      : address_(std::move(address)), blobs_(blobs) {}

  void Create() override {
    RedisConnection redis(address_);
    redis.Send("SET", "pointer", "0");
    redis.Receive();
  }

  Pusher NewPusher() override {
    return [redis = std::make_shared<RedisConnection>(address_), blobs = blobs_,
            text = std::string()](ItemRange items) mutable {
      const bool transaction = !blobs && items.size() > 1;
      if (transaction) {
        redis->Send("MULTI");
      }
      for (size_t i = items.begin; i < items.end; ++i) {
        AppendLine(items.all, i, text);
        if (!blobs || i + 1 == items.end) {
          redis->Send("XADD", "items", "*", "r", text);
          text.clear();
        }
      }
      if (transaction) {
        redis->Send("EXEC");
      }
      redis->Receive();
    };
  }

  Tally Drain() override {
    RedisConnection redis(address_);
    redis.Send("GET", "pointer");
    std::string pointer = redis.Receive()->str;
    for (Tally tally;;) {
      redis.Send("XRANGE", "items", "(" + pointer, "+", "COUNT",
                 blobs_ ? "10" : "5000");
      const RedisConnection::Reply entries = redis.Receive();
      if (entries->elements == 0) {
        return tally;
      }
      pointer = CountEntries(*entries, tally);
      redis.Send("SET", "pointer", pointer);
    }
  }

  Waiter NewWaiter() override {
    return [redis = std::make_shared<RedisConnection>(address_),
            pointer = std::string("0")](
               Tally& tally, const std::function<void()>& on_read) mutable {
      redis->Send("XREAD", "BLOCK", "0", "STREAMS", "items", pointer);
      pointer = CountEntries(*redis->Receive()->element[0]->element[1], tally);
      on_read();
      redis->Send("SET", "pointer", pointer);
      redis->Receive();
    };
  }

 private:
  std::string address_;
  bool blobs_;
};

}  // namespace

std::unique_ptr<Queue> RedisQueue(const std::string& address, bool blobs) {
  return std::make_unique<RedisStream>(address, blobs);
}

}  // namespace deltaq::bench
