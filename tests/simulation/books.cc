#include "tests/simulation/books.h"

#include <gtest/gtest.h>

#include <set>

namespace deltaq::simulation {
namespace {

std::optional<Row> RowOf(const Table& table, int64_t key) {
  const auto found = table.find(key);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

Book::Book(Rules rules, Table history, bool has_state)
    : rules_(rules), has_state_(has_state), table_(std::move(history)) {
  tables_[0] = table_;
}

const Table& Book::At(uint64_t position) const {
  return std::prev(tables_.upper_bound(position))->second;
}

void Book::Post(uint64_t position, const Posting& posting) {
  position_ = position;
  switch (posting.kind) {
    case Posting::Kind::kChanges:
      for (const Change& change : posting.changes) {
        PostChange(change);
      }
      break;
    case Posting::Kind::kSnapshot:
      PostSnapshot(posting);
      break;
    case Posting::Kind::kSetup:
      // It only tells the server what the source has held all along.
      has_state_ = true;
      break;
    case Posting::Kind::kReversal:
      PostReversal(posting.position);
      break;
  }
  tables_[position] = table_;
}

void Book::Put(int64_t key, const std::optional<Row>& row) {
  touched_[key] = position_;
  if (RowOf(table_, key) == row) {
    return;
  }
  changed_[key] = position_;
  changed_keys_[position_].push_back(key);
  table_.erase(key);
  if (row) {
    table_[key] = *row;
  }
}

void Book::PostChange(const Change& change) {
  const int64_t key = change.after ? change.after->key : change.before->key;
  if (rules_.bookings) {
    Put(static_cast<int64_t>(touched_.size()), change.after);
    return;
  }
  const std::optional<Row> held = RowOf(table_, key);
  std::optional<Row> after = change.after;
  if (rules_.additive && held) {
    after->figure += held->figure;
  }
  if (rules_.strict && has_state_) {
    std::optional<Row> claimed = change.before;
    if (claimed && held && held->extra.empty()) {
      claimed->extra.clear();  // The field may be newer than the row.
    }
    EXPECT_TRUE(claimed == held || (!claimed && after == held))
        << "LUW " << position_ << " was stored despite a mismatch on key "
        << key;
  }
  Put(key, after);
}

void Book::PostSnapshot(const Posting& snapshot) {
  Table both = snapshot.content;
  both.insert(table_.begin(), table_.end());
  for (const auto& [key, row] : both) {
    const std::optional<Row> wanted = RowOf(snapshot.content, key);
    if (touched_[key] <= snapshot.position && snapshot.covers(row) &&
        wanted != RowOf(table_, key)) {
      Put(key, wanted);
    }
  }
}

void Book::PostReversal(uint64_t reversed) {
  const std::vector<int64_t>& keys = changed_keys_[reversed];
  for (const int64_t key : std::set(keys.begin(), keys.end())) {
    const std::optional<Row> before = RowOf(At(reversed - 1), key);
    const std::optional<Row> after = RowOf(At(reversed), key);
    if (changed_[key] == reversed) {
      Put(key, before);
      // Even a LUW that came to nothing in the end is undone step by step.
      changed_[key] = position_;
      changed_keys_[position_].push_back(key);
      continue;
    }
    EXPECT_TRUE(rules_.additive)
        << "LUW " << reversed << " was reversed although key " << key
        << " has changed since";
    std::optional<Row> row = RowOf(table_, key);
    if (!row) {
      row = after ? after : before;
      row->figure = 0;
    }
    row->figure += (before ? before->figure : 0) - (after ? after->figure : 0);
    Put(key, row);
  }
}

}  // namespace deltaq::simulation
