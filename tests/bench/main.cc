// The client of the benchmark: does one step on one system, and prints its
// figures as JSON. The Python beside it starts the servers.
//
//   deltaq_bench STEP SYSTEM ADDRESS [NAME=NUMBER...]

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <future>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "fmt/format.h"
#include "tests/bench/deltaq_queue.h"
#include "tests/bench/queue.h"

namespace deltaq::bench {
namespace {

using Clock = std::chrono::steady_clock;

struct Arguments {
  uint64_t operator[](const std::string& name) const {
    return numbers.at(name);
  }

  std::string step;
  std::string system;
  std::string address;
  std::map<std::string, uint64_t> numbers = {
      {"state", 0},
      {"sources", 1},
      {"subscriptions", 1},
      {"records", 0},
      {"first", 0},
      {"threads", 1},
      {"per_luw", 1},
      // Not zero: push new versions of keys at random among so many.
      {"among", 0},
      // Not zero: in a file, every nth record has a new version.
      {"change_every", 0},
      // Not zero: stop pushing early when standard input ends.
      {"until_eof", 0}};
};

struct Measured {
  Tally tally;
  double seconds = 0;
  // Of single operations.
  std::vector<double> latencies;
};

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

DeltaQueue OpenDeltaQueue(const Arguments& args) {
  return {args.address,
          {args["state"] != 0, args["sources"], args["subscriptions"]}};
}

std::unique_ptr<Queue> OpenQueue(const Arguments& args) {
  if (args.system == "redis" || args.system == "redis_blob") {
    return RedisQueue(args.address, args.system == "redis_blob");
  }
  if (args.system == "postgresql") {
    return PostgresQueue(args.address, args["state"] != 0);
  }
  if (args.system == "nats") {
    return NatsQueue(args.address);
  }
  return std::make_unique<DeltaQueue>(OpenDeltaQueue(args));
}

SalesItem ItemToPush(uint64_t n, uint64_t first, uint64_t among) {
  // A prime, so that no key comes twice.
  constexpr uint64_t kStride = 2'654'435'761;
  return among == 0 ? MakeItem(first + n, 0) : MakeItem(n * kStride % among, 1);
}

// One thread's share: it takes LUWs off `next` until none is left. Of its
// tally, only the count is set.
Measured PushShare(const Arguments& args, const Pusher& push,
                   std::atomic<uint64_t>& next) {
  const uint64_t records = args["records"];
  const uint64_t per_luw = args["per_luw"];
  const uint64_t first = args["first"];
  const uint64_t among = args["among"];
  Measured measured;
  std::vector<SalesItem> items;
  for (uint64_t at = 0; (at = next.fetch_add(per_luw)) < records;) {
    items.clear();
    for (uint64_t n = at; n < std::min(records, at + per_luw); ++n) {
      items.push_back(ItemToPush(n, first, among));
    }
    measured.tally.records += items.size();
    const Clock::time_point start = Clock::now();
    push(items);
    measured.latencies.push_back(SecondsSince(start));
  }
  return measured;
}

Measured MeasurePush(const Arguments& args) {
  const std::unique_ptr<Queue> queue = OpenQueue(args);
  std::vector<Pusher> pushers(args["threads"]);
  std::ranges::generate(pushers, [&] { return queue->NewPusher(); });
  MakeItem(0, 0);  // Builds the master data before the clock starts.

  std::atomic<uint64_t> next = 0;
  std::vector<std::future<Measured>> shares;
  shares.reserve(pushers.size());
  const Clock::time_point start = Clock::now();
  for (const Pusher& pusher : pushers) {
    shares.push_back(std::async(std::launch::async, PushShare, std::cref(args),
                                std::cref(pusher), std::ref(next)));
  }
  if (args["until_eof"] != 0) {
    std::getchar();
    next = args["records"];
  }
  Measured all;
  uint64_t pushed = 0;
  for (std::future<Measured>& share : shares) {
    const Measured part = share.get();
    pushed += part.tally.records;
    all.latencies.insert(all.latencies.end(), part.latencies.begin(),
                         part.latencies.end());
  }
  all.seconds = SecondsSince(start);
  const uint64_t first = args["first"];
  const uint64_t among = args["among"];
  for (uint64_t n = 0; n < pushed; ++n) {
    all.tally.Count(ItemToPush(n, first, among));
  }
  return all;
}

Measured MeasureDrain(const Arguments& args) {
  const std::unique_ptr<Queue> queue = OpenQueue(args);
  const Clock::time_point start = Clock::now();
  const Tally tally = queue->Drain();
  return {tally, SecondsSince(start)};
}

// From the start of a push until a consumer that was waiting has the record.
Measured MeasureWake(const Arguments& args) {
  DeltaQueue queue = OpenDeltaQueue(args);
  const Pusher push = queue.NewPusher();
  Consumer consumer = queue.NewConsumer(0);
  Measured measured;
  for (uint64_t n = 0; n < args["records"]; ++n) {
    const SalesItem item = MakeItem(n, 0);
    auto pushed = std::async(std::launch::async, [&] {
      // Lets the consumer's call reach the server first.
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      const Clock::time_point start = Clock::now();
      push({&item, 1});
      return start;
    });
    Clock::time_point read;
    if (!DeltaQueue::Pull(consumer, {.wait = absl::Minutes(1)}, measured.tally,
                          [&] { read = Clock::now(); })) {
      throw std::runtime_error("the waiting consumer got nothing");
    }
    measured.latencies.push_back(
        std::chrono::duration<double>(read - pushed.get()).count());
  }
  return measured;
}

// Asks an empty queue for a delta.
Measured MeasurePoll(const Arguments& args) {
  Consumer consumer = OpenDeltaQueue(args).NewConsumer(0);
  Measured measured;
  for (uint64_t n = 0; n < args["records"]; ++n) {
    const Clock::time_point start = Clock::now();
    DeltaQueue::Pull(consumer, {}, measured.tally);
    measured.latencies.push_back(SecondsSince(start));
  }
  return measured;
}

// Writes a CSV file to the path given as the address.
Measured WriteFile(const Arguments& args) {
  std::ofstream file(args.address);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  std::string line;
  for (const Field& field : ItemFields()) {
    line.append(line.empty() ? "" : ",").append(field.name);
  }
  file << line << '\n';
  const uint64_t every = args["change_every"];
  Measured measured;
  for (uint64_t n = 0, records = args["records"]; n < records; ++n) {
    const SalesItem item = MakeItem(n, every != 0 && n % every == 0 ? 1 : 0);
    measured.tally.Count(item);
    line.clear();
    AppendLine(item, line);
    file << line;
  }
  file.close();
  return measured;
}

Measured CreateQueue(const Arguments& args) {
  OpenQueue(args)->Create();
  return {};
}

void Print(Measured measured) {
  std::vector<double>& latencies = measured.latencies;
  std::ranges::sort(latencies);
  const auto microseconds = [&](size_t percentile) {
    return latencies.empty()
               ? 0
               : 1e6 * latencies[latencies.size() * percentile / 100];
  };
  fmt::print(
      R"({{"records": {}, "digest": {}, "seconds": {}, "p50": {}, "p99": {}}})"
      "\n",
      measured.tally.records, measured.tally.digest, measured.seconds,
      microseconds(50), microseconds(99));
}

void RunStep(const std::vector<std::string>& words) {
  Arguments args{words.at(0), words.at(1), words.at(2)};
  for (const std::string& word : std::span(words).subspan(3)) {
    const size_t equals = word.find('=');
    args.numbers.at(word.substr(0, equals)) =
        std::stoull(word.substr(equals + 1));
  }
  const std::map<std::string, Measured (*)(const Arguments&)> steps = {
      {"create", CreateQueue}, {"push", MeasurePush}, {"drain", MeasureDrain},
      {"wake", MeasureWake},   {"poll", MeasurePoll}, {"file", WriteFile}};
  Print(steps.at(args.step)(args));
}

}  // namespace
}  // namespace deltaq::bench

int main(int argc, char** argv) {
  try {
    deltaq::bench::RunStep({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "deltaq_bench: %s\n", error.what());
    return 1;
  }
}
