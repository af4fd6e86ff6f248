// The client of the benchmark: does one step on one system, and prints its
// figures as JSON. The Python beside it starts the servers.
//
//   deltaq_bench STEP SYSTEM ADDRESS [NAME=NUMBER...]

#include <algorithm>
#include <atomic>
#include <barrier>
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

SalesItems MakeItems(const Arguments& args) {
  // A prime, so that no key comes twice.
  constexpr uint64_t kStride = 2'654'435'761;
  const uint64_t first = args["first"];
  const uint64_t among = args["among"];
  const uint64_t every = args["change_every"];
  SalesItems items;
  for (uint64_t n = first, end = first + args["records"]; n < end; ++n) {
    if (among != 0) {
      items.Add(n * kStride % among, 1);
    } else {
      items.Add(n, every != 0 && n % every == 0 ? 1 : 0);
    }
  }
  return items;
}

// One thread's share: it takes LUWs off `next` until none is left. Of its
// tally, only the count is set.
Measured PushShare(const SalesItems& items, uint64_t per_luw,
                   const Pusher& push, std::atomic<uint64_t>& next) {
  Measured measured;
  for (uint64_t at = 0; (at = next.fetch_add(per_luw)) < items.size();) {
    const ItemRange luw{items, at, std::min(items.size(), at + per_luw)};
    measured.tally.records += luw.size();
    const Clock::time_point start = Clock::now();
    push(luw);
    measured.latencies.push_back(SecondsSince(start));
  }
  return measured;
}

Measured MeasurePush(const Arguments& args) {
  const std::unique_ptr<Queue> queue = OpenQueue(args);
  std::vector<Pusher> pushers(args["threads"]);
  std::ranges::generate(pushers, [&] { return queue->NewPusher(); });
  const SalesItems items = MakeItems(args);

  std::atomic<uint64_t> next = 0;
  std::vector<std::future<Measured>> shares;
  shares.reserve(pushers.size());
  const Clock::time_point start = Clock::now();
  for (const Pusher& pusher : pushers) {
    shares.push_back(std::async(std::launch::async, PushShare, std::cref(items),
                                args["per_luw"], std::cref(pusher),
                                std::ref(next)));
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
  all.tally.Count({items, 0, pushed});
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
  const std::unique_ptr<Queue> queue = OpenQueue(args);
  const Pusher push = queue->NewPusher();
  const Waiter await = queue->NewWaiter();
  const SalesItems items = MakeItems(args);
  std::barrier next_round(2);
  std::vector<Clock::time_point> starts(items.size());
  std::vector<Clock::time_point> ends(items.size());
  std::thread pusher([&] {
    for (uint64_t n = 0; n < items.size(); ++n) {
      // Lets the consumer's call reach the server first.
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      starts[n] = Clock::now();
      push({items, n, n + 1});
      next_round.arrive_and_wait();
    }
  });
  Measured measured;
  for (uint64_t n = 0; n < items.size(); ++n) {
    await(measured.tally, [&] { ends[n] = Clock::now(); });
    next_round.arrive_and_wait();
    measured.latencies.push_back(
        std::chrono::duration<double>(ends[n] - starts[n]).count());
  }
  pusher.join();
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

// Opens an init and reads it. Its one latency is the time
// until the first record.
Measured MeasureInit(const Arguments& args) {
  Consumer consumer = OpenDeltaQueue(args).NewConsumer(0);
  Measured measured;
  const Clock::time_point start = Clock::now();
  const v1::Request request =
      consumer.Open({.mode = v1::REQUEST_MODE_INIT}).value().value();
  const absl::Status read = consumer.Read(
      request, [&](const v1::SourceView&, const RecordBatch& records) {
        if (measured.latencies.empty()) {
          measured.latencies.push_back(SecondsSince(start));
        }
        measured.tally.Count(records);
        return absl::OkStatus();
      });
  if (!read.ok()) {
    throw std::runtime_error(read.ToString());
  }
  measured.seconds = SecondsSince(start);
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
  const SalesItems items = MakeItems(args);
  Measured measured;
  measured.tally.Count({items, 0, items.size()});
  for (size_t i = 0; i < items.size(); ++i) {
    line.clear();
    AppendLine(items, i, line);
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
               : 1e6 * latencies[std::min(latencies.size() * percentile / 100,
                                          latencies.size() - 1)];
  };
  fmt::print(
      R"({{"records": {}, "digest": {}, "seconds": {}, "p50": {}, "p99": {},)"
      R"( "max": {}}})"
      "\n",
      measured.tally.records, measured.tally.digest, measured.seconds,
      microseconds(50), microseconds(99), microseconds(100));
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
      {"wake", MeasureWake},   {"poll", MeasurePoll}, {"file", WriteFile},
      {"init", MeasureInit}};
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
