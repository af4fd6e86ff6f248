#include "tests/simulation/source_model.h"

#include <algorithm>
#include <utility>

namespace deltaq::simulation {
namespace {

// Of several rows with one key, the last counts.
Table LastRowOfEachKey(const std::vector<Row>& rows) {
  Table table;
  for (const Row& row : rows) {
    table[row.key] = row;
  }
  return table;
}

}  // namespace

SourceModel::SourceModel(v1::DataSource definition, Table history)
    : definition_(std::move(definition)),
      process_(&ProcessOf(definition_)),
      content_(std::move(history)) {
  if (definition_.keep_state() && !definition_.awaits_setup()) {
    filled_at_ = 0;
  }
  contents_[0] = content_;
  evidence_.push_back({.rows = {content_.begin(), content_.end()}});
}

void SourceModel::Redefine(const v1::DataSource& definition, uint64_t head) {
  for (const v1::Field& field : definition_.fields()) {
    const v1::Field* now = FindField(definition, RoleOf(field));
    if (now == nullptr || now->name() != field.name() ||
        now->type() != field.type()) {
      reshaped_at_ = head;
    }
  }
  definition_ = definition;
}

SourceModel SourceModel::Emptied(const v1::DataSource& definition,
                                 uint64_t head) const {
  // A state waits for the source's rows. Any other history is pushed anew.
  const bool waits = definition.keep_state() && !process_->additive();
  SourceModel emptied(definition, waits ? content_ : Table());
  if (waits) {
    emptied.filled_at_.reset();
    emptied.was_emptied_ = true;
  }
  emptied.newest_whole_base_ = head;
  emptied.discarded_ = discarded_;
  for (const auto& [position, changes] : queue_) {
    emptied.discarded_.insert(position);
  }
  return emptied;
}

bool SourceModel::IsSame(const std::optional<Row>& a,
                         const std::optional<Row>& b) const {
  if (!a || !b) {
    return a == b;
  }
  return std::ranges::all_of(definition_.fields(), [&](const v1::Field& field) {
    return a->Text(field) == b->Text(field);
  });
}

const Table& SourceModel::ContentAt(uint64_t position) const {
  return std::prev(contents_.upper_bound(position))->second;
}

std::vector<Change> SourceModel::Queued(uint64_t after,
                                        uint64_t through) const {
  std::vector<Change> changes;
  for (auto luw = queue_.upper_bound(after);
       luw != queue_.end() && luw->first <= through; ++luw) {
    changes.insert(changes.end(), luw->second.begin(), luw->second.end());
  }
  return changes;
}

bool SourceModel::Concerns(const Luw& luw) const {
  return luw.source == definition_.name() ||
         luw.changes.contains(definition_.name()) ||
         SnapshotIn(luw) != nullptr ||
         (luw.kind == Luw::Kind::kReversal &&
          (queue_.contains(luw.reversed) || discarded_.contains(luw.reversed)));
}

const Luw* SourceModel::SnapshotIn(const Luw& luw) const {
  const auto found =
      std::ranges::find(luw.snapshots, definition_.name(), &Luw::source);
  return found == luw.snapshots.end() ? nullptr : &*found;
}

Prediction SourceModel::Predict(const Luw& luw, uint64_t base,
                                Purged purged) const {
  Prediction prediction;
  if (!Concerns(luw)) {
    return prediction;
  }
  prediction.RefuseIf(luw.has_invalid_record, "INVALID_RECORD");
  if (const Luw* snapshot = SnapshotIn(luw)) {
    PredictContent(*snapshot, snapshot->base.value_or(base), purged,
                   prediction);
  } else if (luw.kind == Luw::Kind::kChanges) {
    PredictChanges(luw, prediction);
  } else if (luw.kind == Luw::Kind::kReversal) {
    PredictReversal(luw.reversed, purged, prediction);
  } else {
    PredictContent(luw, base, purged, prediction);
  }
  return prediction;
}

std::optional<Row> SourceModel::RowAfter(const Change& pushed,
                                         const std::optional<Row>& held) const {
  std::optional<Row> row = pushed.after;
  if (process_->additive() && held) {
    row->figure += held->figure;
  }
  return row;
}

Table SourceModel::RowsBefore(const Luw& luw) const {
  return luw.truncated.contains(definition_.name()) ? Table() : content_;
}

std::optional<std::vector<Change>> SourceModel::FilledIn(const Luw& luw) const {
  std::vector<Change> changes = luw.changes.at(definition_.name());
  Table table = RowsBefore(luw);
  std::optional<Row> previously_held;
  for (Change& change : changes) {
    const std::optional<Row> held = FindRow(table, change.key());
    if (!change.omitted.roles.empty()) {
      const auto& from = change.omitted.moved ? previously_held : held;
      if (!from) {
        return std::nullopt;
      }
      FillIn(change.omitted, *from, *change.after);
    }
    PutRow(table, change.key(), change.after);
    previously_held = held;
  }
  return changes;
}

void SourceModel::PredictChanges(const Luw& luw, Prediction& prediction) const {
  if (!has_state()) {
    const auto omits = [](const Change& change) {
      return !change.omitted.roles.empty();
    };
    prediction.RefuseIf(
        luw.truncated.contains(definition_.name()) ||
            std::ranges::any_of(luw.changes.at(definition_.name()), omits),
        definition_.keep_state() ? "AWAITS_SETUP" : "NEEDS_STATE");
    return;
  }
  const std::optional<std::vector<Change>> changes = FilledIn(luw);
  prediction.RefuseIf(
      !changes || (definition_.on_mismatch() != v1::ON_MISMATCH_CORRECT &&
                   CountMismatches(*changes, RowsBefore(luw)) != 0),
      "MISMATCH");
}

uint64_t SourceModel::CountMismatches(const std::vector<Change>& pushed,
                                      Table table) const {
  // Only a process with full images says what the row was before.
  if (!has_state() || process_->form != v1::IMAGE_FORM_FULL) {
    return 0;
  }
  uint64_t mismatches = 0;
  for (const Change& change : pushed) {
    const std::optional<Row> held = FindRow(table, change.key());
    const bool repeats_insert = !change.before && IsSame(change.after, held);
    mismatches += IsSame(change.before, held) || repeats_insert ? 0 : 1;
    PutRow(table, change.key(), change.after);
  }
  return mismatches;
}

void SourceModel::PredictContent(const Luw& luw, uint64_t base, Purged purged,
                                 Prediction& prediction) const {
  prediction.RefuseIf(!definition_.keep_state(), "NEEDS_STATE");
  prediction.RefuseIf(
      definition_.on_repeated_key() == v1::ON_REPEATED_KEY_REFUSE &&
          LastRowOfEachKey(luw.rows).size() != luw.rows.size(),
      "INVALID_RECORD");
  if (luw.kind == Luw::Kind::kSetup) {
    prediction.RefuseIf(has_state(), "UNSUPPORTED");
    return;
  }
  prediction.RefuseIf(definition_.keep_state() && !has_state() &&
                          (!awaits_refill() || !luw.filter->passes_all()),
                      "AWAITS_SETUP");
  // Selections that speak of the old fields can no longer be compared.
  prediction.MayRefuseIf(reshaped_at_ && base <= *reshaped_at_,
                         "STALE_SNAPSHOT");
  prediction.RefuseIf(!std::ranges::all_of(luw.rows, luw.filter->passes),
                      "INVALID_RECORD");
  prediction.RefuseIf(luw.rows.empty() && !luw.allow_mass_delete,
                      "MASS_DELETION");
  prediction.RefuseIf(base < newest_whole_base_, "STALE_SNAPSHOT");
  prediction.MayRefuseIf(MayHaveSweptDeletionAfter(base, purged.after),
                         "STALE_SNAPSHOT");
}

// Clean-up may forget that a row is gone once the queue is cleaned up that far.
// An older snapshot could then bring the row back.
bool SourceModel::MayHaveSweptDeletionAfter(uint64_t base,
                                            uint64_t purged) const {
  return std::ranges::any_of(evidence_, [&](const Evidence& evidence) {
    const bool deletes =
        evidence.complete_in != nullptr ||
        std::ranges::any_of(evidence.rows,
                            [](const auto& row) { return !row.second; });
    return deletes && base < evidence.date && evidence.date <= purged;
  });
}

void SourceModel::PredictReversal(uint64_t reversed, Purged purged,
                                  Prediction& prediction) const {
  const auto queued = queue_.find(reversed);
  prediction.RefuseIf(queued == queue_.end() || reversed <= purged.before,
                      "UNKNOWN_LUW");
  if (queued == queue_.end()) {
    return;
  }
  prediction.MayRefuseIf(reversed <= purged.after, "UNKNOWN_LUW");
  prediction.RefuseIf(reversed_.contains(reversed), "ALREADY_REVERSED");
  if (!process_->additive() && !reversed_.contains(reversed)) {
    const auto changed_since = [&](const Change& change) {
      return ChangedAfter(change.key(), reversed);
    };
    prediction.RefuseIf(!HasStateAt(reversed) ||
                            std::ranges::any_of(queued->second, changed_since),
                        "NOT_REVERSIBLE");
  }
}

bool SourceModel::ChangedAfter(int64_t key, uint64_t position) const {
  return std::ranges::any_of(
      Queued(position, UINT64_MAX),
      [key](const Change& change) { return change.key() == key; });
}

void SourceModel::Apply(const Luw& luw, uint64_t base, uint64_t position,
                        Counts& counts) {
  if (!Concerns(luw)) {
    return;
  }
  if (const Luw* snapshot = SnapshotIn(luw)) {
    Apply(*snapshot, snapshot->base.value_or(base), position, counts);
    return;
  }
  position_ = position;
  switch (luw.kind) {
    case Luw::Kind::kChanges:
      ApplyChanges(luw, counts);
      break;
    case Luw::Kind::kSnapshot:
      ApplySnapshot(luw, base);
      filled_at_ = filled_at_.value_or(position);
      break;
    case Luw::Kind::kSetup:
      // Until now every change was pushed, so the content is already right. The
      // setup only tells the server the rows that no push has named.
      filled_at_ = position;
      newest_whole_base_ = base;
      break;
    case Luw::Kind::kReversal:
      ApplyReversal(luw.reversed);
      break;
  }
  contents_[position] = content_;
  counts.overridden_rows += luw.rows.size() - LastRowOfEachKey(luw.rows).size();
  for (const Change& change : Queued(position - 1, position)) {
    counts.queued_records += change.before && change.after ? 2 : 1;
  }
}

void SourceModel::ApplyChanges(const Luw& luw, Counts& counts) {
  const std::vector<Change> pushed = FilledIn(luw).value();
  counts.corrected_mismatches += CountMismatches(pushed, RowsBefore(luw));
  if (luw.truncated.contains(definition_.name())) {
    evidence_.push_back({.date = position_, .complete_in = &Filters().front()});
    while (!content_.empty()) {
      SetRow(content_.begin()->first, std::nullopt);
    }
  }
  for (const Change& change : pushed) {
    if (process_->additive() && !has_state()) {
      AddBooking(*change.after);
      continue;
    }
    Push(change.key(), RowAfter(change, FindRow(content_, change.key())));
    if (!has_state()) {
      queue_[position_].push_back(change);
    }
  }
}

void SourceModel::ApplySnapshot(const Luw& snapshot, uint64_t base) {
  if (snapshot.filter->passes_all()) {
    newest_whole_base_ = base;
  }
  // A snapshot is newer than the push at its base, and than the snapshots with
  // the same base that were stored before it.
  const Table rows = LastRowOfEachKey(snapshot.rows);
  evidence_.insert(
      std::ranges::upper_bound(evidence_, base, {}, &Evidence::date),
      {base, snapshot.filter, {rows.begin(), rows.end()}});

  Table newest;
  for (const Evidence& evidence : evidence_) {
    if (evidence.complete_in != nullptr) {
      std::erase_if(newest, [&](const auto& row) {
        return evidence.complete_in->passes(row.second);
      });
    }
    for (const auto& [key, row] : evidence.rows) {
      PutRow(newest, key, row);
    }
  }
  Table old_and_new = content_;
  old_and_new.insert(newest.begin(), newest.end());
  for (const auto& [key, row] : old_and_new) {
    SetRow(key, FindRow(newest, key));
  }
}

void SourceModel::ApplyReversal(uint64_t reversed) {
  reversed_.insert(reversed);
  std::vector<Change> changes = queue_.at(reversed);
  std::ranges::reverse(changes);
  std::set<int64_t> changed_since;
  for (const Change& change : Queued(reversed, UINT64_MAX)) {
    changed_since.insert(change.key());
  }
  for (const Change& change : changes) {
    if (!has_state()) {
      AddBooking(change.after->Negated());
    } else if (!changed_since.contains(change.key())) {
      Push(change.key(), change.before);
    } else {
      // Only an additive process gets here. The row keeps what came later, and
      // loses this change's difference.
      const std::optional<Row> held = FindRow(content_, change.key());
      Row row = held ? *held : change.after ? *change.after : *change.before;
      row.figure = (held ? held->figure : 0) +
                   (change.before ? change.before->figure : 0) -
                   (change.after ? change.after->figure : 0);
      Push(change.key(), row);
    }
  }
}

void SourceModel::AddBooking(const Row& row) {
  content_.emplace(static_cast<int64_t>(content_.size()), row);
  queue_[position_].push_back({.after = row});
}

void SourceModel::Push(int64_t key, const std::optional<Row>& row) {
  evidence_.push_back({.date = position_, .rows = {{key, row}}});
  SetRow(key, row);
}

void SourceModel::SetRow(int64_t key, const std::optional<Row>& row) {
  const std::optional<Row> held = FindRow(content_, key);
  if (has_state() && !IsSame(held, row)) {
    queue_[position_].push_back({held, row, /*marked_new=*/!held});
  }
  PutRow(content_, key, row);
}

}  // namespace deltaq::simulation
