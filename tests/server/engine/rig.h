#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "server/engine/engine.h"
#include "storage/memory_store.h"

namespace deltaq::server {

// Records as text: the mode, and then the values. "X,1,a,-5" or ",1,a,7". An
// empty value is null, "=" is unchanged, and "<" is unchanged in a moved row.
using Lines = std::vector<std::string>;

v1::Records ToRecords(const std::string& source, const Lines& lines,
                      const Lines& fields = {});
Lines ToLines(const v1::Rows& rows);

// An engine on a store in memory, with its clock, luck and tasks in the test's
// hands.
struct Rig {
  explicit Rig(uint64_t seed = 1);
  ~Rig();

  absl::Status Load(bool for_salvage = false);
  // As after a power cut: what was not synced is gone, and work in flight
  // fails.
  void Crash();
  void RunTask(size_t index = 0);
  void RunTasks();

  // Calls one of the engine's asynchronous methods, and runs tasks until it
  // replies.
  template <typename Response, typename Start>
  absl::StatusOr<Response> Await(Start start) {
    std::optional<absl::StatusOr<Response>> result;
    start([&result](absl::StatusOr<Response> reply) {
      result = std::move(reply);
    });
    RunTasks();
    return std::move(result).value();
  }

  // Reads past the engine, once its tasks have run. Loads it anew, since that
  // takes a claim.
  Lines KeysUnder(std::string_view prefix);

  storage::MemoryStore store;
  // A test may put another store under the engine. Crash does not affect that.
  storage::Store* engine_store = &store;
  ByteBudget budget{size_t{64} << 20};
  std::optional<RowMemory> row_memory{size_t{64} << 20};
  Limits limits;
  absl::Time now = absl::FromUnixSeconds(1'772'000'000);
  std::mt19937_64 random;
  std::deque<std::function<void()>> tasks;
  std::shared_ptr<Engine> engine;
};

}  // namespace deltaq::server
