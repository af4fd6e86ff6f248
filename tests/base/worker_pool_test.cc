#include "base/worker_pool.h"

#include <gtest/gtest.h>

#include <atomic>

namespace deltaq {
namespace {

TEST(WorkerPoolTest, JoinWaitsForTasksThatTasksPostAndWaitFor) {
  std::atomic<int> finished = 0;
  WorkerPool pool(2);
  pool.Post([&] {
    for (int i = 0; i < 1000; ++i) {
      pool.Post([&] { ++finished; });
      while (finished == i) {
        std::this_thread::yield();
      }
    }
  });
  pool.Join();
  pool.Post([&] { ++finished; });
  EXPECT_EQ(finished, 1000);
}

TEST(WorkerPoolTest, ExtraThreadsTakeWaitingTasksAndLaterOnes) {
  WorkerPool pool(1);
  std::atomic<int> begun = 0;
  std::atomic<int> finished = 0;
  const auto meet = [&] {
    for (++begun; begun < 3;) {
      std::this_thread::yield();
    }
    ++finished;
  };
  pool.Post(meet);
  pool.Post(meet);
  pool.AllowExtraThreads(2);
  pool.Post(meet);
  pool.Join();
  EXPECT_EQ(finished, 3);
}

TEST(WorkerPoolTest, RunBothRunsThemAtTheSameTime) {
  WorkerPool pool(1);
  std::atomic<int> begun = 0;
  const auto meet = [&begun] {
    for (++begun; begun < 2;) {
      std::this_thread::yield();
    }
  };
  bool first_has_ended = false;
  pool.RunBoth(
      [&] {
        meet();
        first_has_ended = true;
      },
      meet);
  EXPECT_TRUE(first_has_ended);
}

}  // namespace
}  // namespace deltaq
