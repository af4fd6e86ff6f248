// Real threads on one engine. This is what ThreadSanitizer runs.

#include <condition_variable>
#include <future>
#include <thread>

#include "tests/server/engine/fixture.h"

namespace deltaq::server {
namespace {

// Runs tasks on two threads, and all that are left when it is destroyed.
class TaskThreads {
 public:
  TaskThreads() {
    for (std::jthread& thread : threads_) {
      thread =
          std::jthread([this](const std::stop_token& stop) { Work(stop); });
    }
  }

  void Post(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    posted_.notify_one();
  }

 private:
  void Work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (posted_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;
  std::array<std::jthread, 2> threads_;
};

template <typename Response, typename Start>
Response Block(Start start) {
  const auto reply = std::make_shared<std::promise<absl::StatusOr<Response>>>();
  auto future = reply->get_future();
  start([reply](absl::StatusOr<Response> result) {
    reply->set_value(std::move(result));
  });
  return future.get().value();
}

class ConcurrencyTest : public EngineTest {
 protected:
  static constexpr int kProducers = 4;
  static constexpr int kLuws = 60;
  static constexpr int kKeys = 8;

  void SetUp() override {
    rig.engine =
        Engine::Load(
            {.store = &rig.store,
             .budget = &rig.budget,
             .row_memory = &*rig.row_memory,
             .now = absl::Now,
             .random = [this] { return ++last_random; },
             .post = [this](auto task) { threads.Post(std::move(task)); },
             .limits = {.step_bytes = 128, .min_drafted_rows = 0}},
            "default")
            .value();
  }

  // Each LUW adds 1 to every key.
  void Produce() {
    Lines lines;
    for (int key = 0; key < kKeys; ++key) {
      lines.push_back("A," + std::to_string(key) + ",a,1");
    }
    for (int i = 0; i < kLuws; ++i) {
      Block<v1::PushResponse>([&](auto reply) {
        if (i % 10 == 0) {
          const auto upload = engine().BeginUpload({}).value();
          EXPECT_TRUE(upload->Add(ToRecords("s", lines)).ok());
          upload->Commit({}, reply);
        } else {
          v1::PushRequest request;
          *request.mutable_luw()->add_records() = ToRecords("s", lines);
          engine().Push(request, reply);
        }
      });
    }
  }

  // Follows to the last LUW. With `again`, it keeps starting over with an init.
  void Consume(const std::string& name, bool again) {
    uint64_t total = 0;
    for (uint64_t position = 0; position < kProducers * kLuws;) {
      const auto woken = std::make_shared<std::promise<void>>();
      const std::future<void> change = woken->get_future();
      const auto watch = Watch(name, [woken] { woken->set_value(); });
      const v1::Request request =
          Block<v1::OpenResponse>([&](auto reply) {
            engine().Open(
                FromText<v1::OpenRequest>("subscription: '" + name + "'"),
                reply);
          }).request();
      if (request.id() == 0) {
        change.wait();
        continue;
      }
      const Lines lines = Read(request).value();
      for (const std::string& line : lines) {
        total += std::stoll(line.substr(line.rfind(',') + 1));
      }
      ASSERT_TRUE(Acknowledge(request).ok());
      position = request.end().position();
      ASSERT_EQ(total, position * kKeys);
      Purge();
      if (again && SourceStatus("s").head() > position) {
        ASSERT_TRUE(engine()
                        .Reset(FromText<v1::ResetRequest>("subscription: '" +
                                                          name + "'"))
                        .ok());
        total = 0;
      }
    }
  }

  std::atomic<uint64_t> last_random = 0;
  TaskThreads threads;
};

TEST_F(ConcurrencyTest, EveryRequestTotalsWhatWasPushedThroughItsEnd) {
  ASSERT_TRUE(Apply("s", "ADDD", "keep_state: true retention {}").ok());
  ASSERT_TRUE(Subscribe("follower", "s").ok());
  ASSERT_TRUE(Subscribe("restarter", "s").ok());
  {
    std::vector<std::jthread> users;
    users.emplace_back([this] { Consume("follower", false); });
    users.emplace_back([this] { Consume("restarter", true); });
    for (int i = 0; i < kProducers; ++i) {
      users.emplace_back([this] { Produce(); });
    }
  }
  EXPECT_EQ(SourceStatus("s").queued().luws(), kProducers * kLuws);
}

TEST_F(ConcurrencyTest,
       PushesBesideSnapshotsAreNeitherLostNorCompletedWrongly) {
  constexpr int kRows = 200;
  ASSERT_TRUE(Apply("s", "AIMD", "keep_state: true").ok());
  ASSERT_TRUE(
      Subscribe("dwh", "sources { source: 's' images: IMAGE_FORM_FULL }").ok());
  // Each push and each snapshot gives its rows the next quantity.
  std::mutex source_mutex;
  std::vector<int> source(kRows);
  int quantity = 0;
  const auto line = [&](int key) {
    return "," + std::to_string(key) + ",a," +
           std::to_string(source[key] = ++quantity);
  };
  ASSERT_TRUE(
      Acknowledge(
          Block<v1::OpenResponse>([&](auto reply) {
            engine().Open(
                FromText<v1::OpenRequest>(
                    "subscription: 'dwh' mode: REQUEST_MODE_INIT_NO_DATA"),
                reply);
          }).request())
          .ok());
  {
    const std::jthread pusher([&](const std::stop_token& stop) {
      for (int key = 0; !stop.stop_requested();
           key = (key + 37) % kRows, std::this_thread::yield()) {
        const std::lock_guard lock(source_mutex);
        v1::PushRequest request;
        *request.mutable_luw()->add_records() = ToRecords("s", {line(key)});
        Block<v1::PushResponse>(
            [&](auto reply) { engine().Push(request, reply); });
      }
    });
    for (int round = 0; round < 10; ++round) {
      std::unique_lock lock(source_mutex);
      const auto upload = engine()
                              .BeginUpload(FromText<v1::UploadHeader>(
                                  "snapshot { sources: 's' }"))
                              .value();
      for (int key = 0; key < kRows; ++key) {
        ASSERT_TRUE(upload->Add(ToRecords("s", {line(key)})).ok());
      }
      lock.unlock();
      Block<v1::PushResponse>([&](auto reply) { upload->Commit({}, reply); });
    }
  }
  std::vector<int> sums(kRows);
  const auto delta = Block<v1::OpenResponse>([&](auto reply) {
    engine().Open(FromText<v1::OpenRequest>("subscription: 'dwh'"), reply);
  });
  const Lines images = Read(delta.request()).value();
  for (const std::string& image : images) {
    sums.at(std::stoi(image.substr(image.find(',') + 1))) +=
        std::stoi(image.substr(image.rfind(',') + 1));
  }
  EXPECT_EQ(sums, source);
}

}  // namespace
}  // namespace deltaq::server
