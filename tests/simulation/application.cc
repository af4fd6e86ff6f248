#include "tests/simulation/application.h"

#include <algorithm>
#include <string>

namespace deltaq::simulation {
namespace {

// Few keys make LUWs meet often.
constexpr int kKeys = 6;

}  // namespace

Row RandomRow(Dice& dice, int64_t key, const v1::DataSource& definition) {
  static const std::vector<std::string> kCharacteristics = {"aa", "ab", "c"};
  Row row{key, dice.Pick(kCharacteristics), dice.Below(5) - 1, {}};
  for (const char role : {'E', 'F'}) {
    if (FindField(definition, role) != nullptr && dice.Chance(60)) {
      row.extras[role] = 7 + dice.Below(2);
    }
  }
  return row;
}

Application::Application(Dice& dice, const SourceModel& model)
    : dice_(dice), model_(model), table_(model.content()) {}

void Application::BeginRound(const v1::DataSource& definition, uint64_t head) {
  locked_keys_.clear();
  if (definition.keep_state() && (!model_.has_state() || dice_.Chance(3))) {
    setups_.push_back(table_);
  } else {
    setups_.clear();
  }
  // Such a DataSource has bookings, and no table to export.
  if (ProcessOf(definition).additive() && !definition.keep_state()) {
    return;
  }
  // Several exports of one round have the same base, and different content.
  for (int count = dice_.Below(3); count > 0; --count) {
    if (model_.has_state()) {
      ChangeWithoutPush(definition);
    }
    const std::vector<Luw> parts =
        Export(definition, head,
               dice_.Chance(10) ? Filters() : dice_.Pick(Partitions()));
    snapshots_.insert(snapshots_.end(), parts.begin(), parts.end());
  }
}

std::vector<Luw> Application::TakeLastExport(const v1::DataSource& definition,
                                             uint64_t head) {
  std::erase_if(snapshots_, [&](const Luw& part) { return part.base == head; });
  ChangeWithoutPush(definition);
  return Export(definition, head, dice_.Pick(Partitions()));
}

void Application::ChangeWithoutPush(const v1::DataSource& definition) {
  for (int count = dice_.Below(4); count > 0; --count) {
    const int64_t key = dice_.Below(kKeys);
    table_[key] = RandomRow(dice_, key, definition);
    table_.erase(dice_.Below(3 * kKeys));
  }
}

std::vector<Luw> Application::Export(const v1::DataSource& definition,
                                     uint64_t base,
                                     const std::vector<Filter>& filters) {
  std::vector<Luw> parts;
  for (const Filter& filter : filters) {
    Luw& part = parts.emplace_back(Luw{.kind = Luw::Kind::kSnapshot,
                                       .source = definition.name(),
                                       .filter = &filter,
                                       .base = base});
    for (const auto& [key, row] : table_) {
      if (filter.passes(row)) {
        part.rows.insert(part.rows.begin() + dice_.Below(part.rows.size() + 1),
                         row);
      }
    }
  }
  return parts;
}

std::vector<Change> Application::DrawChanges(const v1::DataSource& definition,
                                             int most, bool after_truncation) {
  const ProcessRules& process = ProcessOf(definition);
  const bool only_inserts = process.modes == "N";
  const bool deletes = process.Accepts('R') || process.Accepts('D');
  // Before images from the true table mismatch after an unpushed change. Those
  // from the model mismatch only if another LUW gets in first.
  Table table = dice_.Chance(30) ? table_ : model_.content();
  if (after_truncation && dice_.Chance(90)) {
    table.clear();
  }
  for (auto& [key, row] : table) {
    // The server does not compare a field that is newer than its row.
    row.extras = FindRow(model_.content(), key).value_or(row).extras;
  }
  const std::set<int64_t> locked =
      model_.has_state() ? std::set<int64_t>() : locked_keys_;
  std::vector<Change> changes;
  for (int count = 1 + dice_.Below(most); count > 0; --count) {
    const int64_t key = dice_.Below(only_inserts ? 4 * kKeys : kKeys);
    const std::optional<Row> held = FindRow(table, key);
    if (locked.contains(key) || (held && only_inserts)) {
      continue;
    }
    Change change{.after = RandomRow(dice_, key, definition)};
    // A delete image may name a key that the table does not have.
    if (deletes && (held || process.Accepts('D')) && dice_.Chance(25)) {
      change = {.before = held ? held : change.after};
    } else if (held && process.Accepts('X')) {
      change.before = held;
    } else {
      change.marked_new =
          only_inserts || (process.Accepts('N') && dice_.Chance(50));
    }
    OmitValues(definition, held, changes, change);
    PutRow(table, key, change.after);
    locked_keys_.insert(key);
    changes.push_back(change);
  }
  return changes;
}

void Application::OmitValues(const v1::DataSource& definition,
                             const std::optional<Row>& held,
                             const std::vector<Change>& earlier,
                             Change& change) {
  if (!change.after || change.marked_new ||
      !ProcessOf(definition).Accepts(' ')) {
    return;
  }
  const bool moved = !change.before && !earlier.empty() &&
                     !earlier.back().after && dice_.Chance(70);
  const std::optional<Row>& from = moved ? earlier.back().before : held;
  if (!dice_.Chance(!model_.has_state() || !from ? 3 : moved ? 90 : 30)) {
    return;
  }
  static const std::vector<std::string> kChoices = {"C", "Q", "CQ", "CEF"};
  change.omitted.moved = moved;
  for (const char role : dice_.Pick(kChoices)) {
    if (FindField(definition, role) != nullptr) {
      change.omitted.roles += role;
    }
  }
  if (from) {
    FillIn(change.omitted, *from, *change.after);
  }
}

Luw Application::DrawSnapshot(const v1::DataSource& definition) {
  // Half of the draws take one of the latest parts.
  const size_t among = dice_.Chance(50)
                           ? snapshots_.size()
                           : std::min<size_t>(snapshots_.size(), 4);
  const auto drawn = snapshots_.end() - 1 - dice_.Below(among);
  Luw snapshot = *drawn;
  if (dice_.Chance(90)) {
    snapshots_.erase(drawn);
  }
  snapshot.allow_mass_delete = dice_.Chance(85);
  RepeatKeys(definition, snapshot.rows);
  // An outdated row that lies outside the selection is an invalid record.
  if (dice_.Chance(80)) {
    std::erase_if(snapshot.rows, [&](const Row& row) {
      return !snapshot.filter->passes(row);
    });
  }
  return snapshot;
}

Luw Application::DrawSetup(const v1::DataSource& definition) {
  Luw setup{.kind = Luw::Kind::kSetup, .source = definition.name()};
  for (const auto& [key, row] : dice_.Pick(setups_)) {
    setup.rows.insert(setup.rows.begin(), row);
  }
  RepeatKeys(definition, setup.rows);
  return setup;
}

void Application::RepeatKeys(const v1::DataSource& definition,
                             std::vector<Row>& rows) {
  while (!rows.empty() && dice_.Chance(15)) {
    const int index = dice_.Below(rows.size());
    const Row outdated = RandomRow(dice_, rows[index].key, definition);
    rows.insert(rows.begin() + dice_.Below(index + 1), outdated);
  }
}

void Application::Commit(const std::vector<Change>& changes) {
  for (const Change& change : changes) {
    PutRow(table_, change.key(), FindRow(model_.content(), change.key()));
  }
}

}  // namespace deltaq::simulation
