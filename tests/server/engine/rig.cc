#include "tests/server/engine/rig.h"

#include "absl/strings/str_split.h"
#include "base/try.h"
#include "server/format/keys.h"

namespace deltaq::server {

v1::Records ToRecords(const std::string& source, const Lines& lines,
                      const Lines& fields) {
  v1::Records records;
  records.set_source(source);
  v1::Rows& rows = *records.mutable_rows();
  rows.mutable_fields()->Assign(fields.begin(), fields.end());
  for (const std::string& line : lines) {
    const Lines cells = absl::StrSplit(line, ',');
    v1::Row& row = *rows.add_rows();
    row.set_mode(cells[0]);
    for (size_t i = 1; i < cells.size(); ++i) {
      row.add_values(cells[i]);
      if (cells[i].empty()) {
        row.add_nulls(i - 1);
      } else if (cells[i] == "=" || cells[i] == "<") {
        row.add_unchanged(i - 1);
        row.set_moved(cells[i] == "<");
      }
    }
  }
  return records;
}

Lines ToLines(const v1::Rows& rows) {
  Lines lines;
  for (const v1::Row& row : rows.rows()) {
    std::string& line = lines.emplace_back(row.mode());
    for (const std::string& value : row.values()) {
      line.append(",").append(value);
    }
  }
  return lines;
}

Rig::Rig(uint64_t seed) : random(seed) {}

Rig::~Rig() { Crash(); }

absl::Status Rig::Load(bool for_salvage) {
  engine.reset();
  DQ_ASSIGN(engine, Engine::Load({.store = engine_store,
                                  .budget = &budget,
                                  .row_memory = &*row_memory,
                                  .now = [this] { return now; },
                                  .random = [this] { return random(); },
                                  .post =
                                      [this](std::function<void()> task) {
                                        tasks.push_back(std::move(task));
                                      },
                                  .limits = limits,
                                  .for_salvage = for_salvage},
                                 "default"));
  return absl::OkStatus();
}

void Rig::Crash() {
  store.Crash();
  engine.reset();
  // With their claim void, the tasks can only fail, and so free what they hold.
  RunTasks();
}

void Rig::RunTask(size_t index) {
  const std::function<void()> task = std::move(tasks[index]);
  tasks.erase(tasks.begin() + static_cast<std::ptrdiff_t>(index));
  task();
}

void Rig::RunTasks() {
  while (!tasks.empty()) {
    RunTask();
  }
}

Lines Rig::KeysUnder(std::string_view prefix) {
  RunTasks();
  const auto page =
      store.Scan(*store.ClaimSystem("default"), keys::Under(prefix), SIZE_MAX);
  Lines found;
  for (const auto& [key, value] : page->items) {
    found.push_back(key);
  }
  Load().IgnoreError();
  return found;
}

}  // namespace deltaq::server
