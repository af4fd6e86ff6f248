#include "server/state/working_rows.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/check.h"

namespace deltaq::server {

void WorkingRows::Reserve(size_t rows) {
  slots_.reserve(rows);
  slot_of_key_.reserve(rows);
  changes_.reserve(rows);
}

bool WorkingRows::Add(std::string_view key) {
  const size_t known = slots_.size();
  return SlotOf(key) == known;
}

void WorkingRows::SetFetched(std::string_view key, std::string_view row) {
  Slot& slot = slots_[SlotOf(key)];
  DQ_CHECK(slot.changes == 0, "a row is fetched before it is changed");
  slot.row = Copy(row);
  fetched_bytes_ += row.size();
}

std::string_view WorkingRows::Get(std::string_view key) const {
  const auto found = slot_of_key_.find(key);
  DQ_CHECK(found != slot_of_key_.end(), "the row was fetched");
  return slots_[found->second].row;
}

void WorkingRows::Put(std::string_view key, const StoredRow& row) {
  char* const bytes = Allocate(row.MaxSerializedBytes());
  Replace(key, {bytes, row.SerializeTo(bytes)});
}

void WorkingRows::Erase(std::string_view key) { Replace(key, {}); }

void WorkingRows::RollBackTo(size_t savepoint) {
  for (; changes_.size() > savepoint; changes_.pop_back()) {
    Slot& slot = slots_[changes_.back().slot];
    slot.row = changes_.back().replaced_row;
    --slot.changes;
  }
}

std::vector<KeyedRow> WorkingRows::Changed() const {
  std::vector<KeyedRow> rows;
  rows.reserve(std::min(slots_.size(), changes_.size()));
  for (const Slot& slot : slots_) {
    if (slot.changes != 0) {
      rows.push_back({slot.key, slot.row});
    }
  }
  return rows;
}

std::vector<KeyedRow> WorkingRows::ReplacedSince(size_t savepoint) const {
  std::vector<KeyedRow> rows;
  for (const Change& change : std::span(changes_).subspan(savepoint)) {
    rows.push_back({slots_[change.slot].key, change.replaced_row});
  }
  return rows;
}

size_t WorkingRows::SlotOf(std::string_view key) {
  const auto add = [&](const auto& construct) {
    slots_.push_back({Copy(key)});
    construct(slots_.back().key, slots_.size() - 1);
  };
  return slot_of_key_.lazy_emplace(key, add)->second;
}

void WorkingRows::Replace(std::string_view key, std::string_view row) {
  const size_t index = SlotOf(key);
  Slot& slot = slots_[index];
  changes_.push_back({index, std::exchange(slot.row, row)});
  ++slot.changes;
}

char* WorkingRows::Allocate(size_t bytes) {
  return static_cast<char*>(arena_.allocate(bytes, 1));
}

std::string_view WorkingRows::Copy(std::string_view bytes) {
  char* const copy = Allocate(bytes.size());
  return {copy, std::ranges::copy(bytes, copy).out};
}

}  // namespace deltaq::server
