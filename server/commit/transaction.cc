#include "server/commit/transaction.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace deltaq::server {
namespace {

// Writes one stored message for each changed value of the overlay.
template <typename Value, typename MessageOf>
void WriteChanges(const Overlay<Value>& overlay, std::string_view prefix,
                  MessageOf message_of, storage::WriteBatch& out) {
  for (const auto& [name, value] : overlay.changes()) {
    if (value) {
      out.Put(keys::Named(prefix, name),
              std::invoke(message_of, *value).SerializeAsString());
    } else {
      out.Delete(keys::Named(prefix, name));
    }
  }
}

// The same for a definition, which is written only if it has been replaced.
template <typename Value, typename Pointer>
void WriteDefinitions(const Overlay<Value>& overlay,
                      const ByName<Value>& committed, std::string_view prefix,
                      Pointer Value::*definition, storage::WriteBatch& out) {
  for (const auto& [name, value] : overlay.changes()) {
    if (!value) {
      out.Delete(keys::Named(prefix, name));
      continue;
    }
    const Pointer& present = (*value).*definition;
    DQ_CHECK(present != nullptr, "whatever is edited has a definition");
    const auto before = committed.find(name);
    if (before == committed.end() || before->second.*definition != present) {
      out.Put(keys::Named(prefix, name),
              ToStored(*present).SerializeAsString());
    }
  }
}

// Writes the confirmed views that a subscriber has gained, replaced or lost.
void WriteViews(const Subscriber& before, const Subscriber& after,
                storage::WriteBatch& out) {
  const auto key = [](const Subscriber& owner, const std::string& source) {
    return keys::ConfirmedViews(SubscriptionId{owner.pointer.id()}) + source;
  };
  if (before.views == after.views) {
    return;
  }
  for (const auto& [source, view] : before.views) {
    if (!after.views.contains(source)) {
      out.Delete(key(before, source));
    }
  }
  for (const auto& [source, view] : after.views) {
    const auto earlier = before.views.find(source);
    if (earlier == before.views.end() || earlier->second != view) {
      out.Put(key(after, source), view->SerializeAsString());
    }
  }
}

}  // namespace

Transaction::Transaction(const Catalog& catalog, const Environment& environment,
                         bool alone)
    : sources(catalog.sources, undo_),
      confirmations(catalog.confirmations, undo_),
      subscribers(catalog.subscribers, undo_),
      extractors(catalog.extractors, undo_),
      jobs(catalog.jobs, undo_),
      catalog_(catalog),
      limits_(environment.limits),
      now_(environment.now()),
      alone_(alone),
      budget_(environment.budget),
      uncounted_bytes_(limits_.step_bytes) {}

const Catalog& Transaction::committed() const {
  DQ_CHECK(alone_, "the committed catalog is stale within a shared commit");
  return catalog_;
}

stored::System& Transaction::EditSystem() {
  undo_.push_back([this, before = system_] { system_ = before; });
  if (!system_) {
    system_ = catalog_.system;
  }
  return *system_;
}

absl::StatusOr<const Source*> Transaction::FindSource(
    const std::string& name) const {
  if (const Source* source = sources.Find(name)) {
    return source;
  }
  return UnknownSource(name);
}

absl::StatusOr<const Source*> Transaction::FindSource(
    const Definition& definition) const {
  return CheckNotDeleted(definition, sources.Find(definition.name()));
}

absl::StatusOr<const Subscriber*> Transaction::FindSubscriber(
    const std::string& name) const {
  if (const Subscriber* subscriber = subscribers.Find(name)) {
    return subscriber;
  }
  return UnknownSubscription(name);
}

absl::Status Transaction::Fetch(storage::ClaimedStore& store,
                                std::vector<std::string> keys) {
  if (keys.empty()) {
    return absl::OkStatus();
  }
  keys_ = std::move(keys);
  std::ranges::sort(keys_);
  keys_.erase(std::unique(keys_.begin(), keys_.end()), keys_.end());
  constexpr size_t kMaxFetchedBytes = size_t{128} << 20;
  DQ_ASSIGN(auto values, store.Get(keys_, kMaxFetchedBytes));
  DQ_CHECK(values.size() == keys_.size(), "a store answers for every key");
  slots_.reserve(keys_.size());
  slot_of_key_.reserve(keys_.size());
  for (size_t i = 0; i < keys_.size(); ++i) {
    slots_.push_back({std::move(values[i])});
    slot_of_key_.emplace(keys_[i], i);
  }
  return absl::OkStatus();
}

size_t Transaction::SlotOf(const std::string& key) const {
  const auto found = slot_of_key_.find(key);
  DQ_CHECK(found != slot_of_key_.end(), "the key was prefetched");
  return found->second;
}

const std::string* Transaction::Get(const std::string& key) const {
  const std::optional<std::string>& value = slots_[SlotOf(key)].value;
  return value ? &*value : nullptr;
}

void Transaction::Put(const std::string& key, std::string value) {
  Replace(key, std::move(value));
}

void Transaction::Delete(const std::string& key) { Replace(key, std::nullopt); }

void Transaction::Replace(const std::string& key,
                          std::optional<std::string> value) {
  Slot& slot = slots_[SlotOf(key)];
  undo_.push_back(
      [&slot, before = std::exchange(slot, {std::move(value), true})] {
        slot = before;
      });
}

void Transaction::Write(storage::WriteBatch writes) {
  if (writes.changes.empty()) {
    return;
  }
  undo_.push_back(
      [this, size = batch_.changes.size()] { batch_.changes.resize(size); });
  for (storage::WriteBatch::Change& change : writes.changes) {
    const auto next = std::ranges::lower_bound(keys_, change.key);
    const bool is_range =
        change.kind == storage::WriteBatch::Change::Kind::kDeleteRange;
    DQ_CHECK(next == keys_.end() ||
                 (is_range ? *next >= change.value : *next != change.key),
             "a prefetched key changes only through Put");
    batch_.changes.push_back(std::move(change));
  }
}

absl::Status Transaction::CountStoredRows(size_t bytes) {
  // As fetched, as an image, in its package, and in the store's batch.
  constexpr size_t kCopies = 4;
  const size_t allowed = std::min(bytes, uncounted_bytes_);
  uncounted_bytes_ -= allowed;
  if (bytes > allowed &&
      !leases_.emplace_back(budget_->TryLease(kCopies * (bytes - allowed)))) {
    return storage::TooMuchAtOnce();
  }
  return absl::OkStatus();
}

absl::StatusOr<Changes> Transaction::EditRows(
    const std::string& source,
    absl::FunctionRef<absl::StatusOr<Changes>(WorkingRows&)> edit) {
  const size_t savepoint = rows_->changes();
  undo_.push_back([this, savepoint] { rows_->RollBackTo(savepoint); });
  DQ_ASSIGN(Changes changes, edit(*rows_));
  Source& edited = sources.Edit(source);
  edited.last_edit = NextPosition();
  changes.figures.AddTo(edited.queue);
  edited.queue.set_corrected(edited.queue.corrected() + changes.corrected);
  if (!edited.copies.empty()) {
    storage::WriteBatch saved_rows;
    for (const auto& [key, old_row] : rows_->ReplacedSince(savepoint)) {
      SaveForCopies(edited.copies, key, old_row, rows_->Get(key), saved_rows);
    }
    Write(std::move(saved_rows));
  }
  return changes;
}

void Transaction::LogImages(const Definition& definition, std::string package) {
  stored::JournalEntry::Images& images = images_.emplace_back();
  images.set_source_id(Number(definition.id));
  images.set_schema_version(definition.version());
  images.set_position(Number(NextPosition()));
  images.set_package(std::move(package));
  undo_.push_back([this] { images_.pop_back(); });
}

void Transaction::EndCopy(const std::string& source, StagingId copy) {
  if (sources.Find(source) != nullptr) {
    std::erase_if(
        sources.Edit(source).copies,
        [copy](const RunningCopy& running) { return running.id == copy; });
  }
}

void Transaction::DropState(SourceId source) {
  dropped_states_.push_back(source);
  undo_.push_back([this] { dropped_states_.pop_back(); });
}

void Transaction::Enqueue(const std::string& source, QueuedLuw luw) {
  Source& edited = sources.Edit(source);
  Appender& appender =
      appenders_
          .try_emplace(source, edited.definition, edited.queue,
                       edited.has_state(), now_, limits_.step_bytes)
          .first->second;
  appender.Append(std::move(luw), edited.queue);
  undo_.push_back([&appender] { appender.RemoveLast(); });
}

void Transaction::RollBackTo(size_t savepoint) {
  for (; undo_.size() > savepoint; undo_.pop_back()) {
    undo_.back()();
  }
}

storage::WriteBatch Transaction::Seal() {
  for (auto& [name, appender] : appenders_) {
    appender.WriteEntries(batch_);
  }
  batch_.changes.reserve(batch_.changes.size() + slots_.size() + 4);
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].changed && slots_[i].value) {
      batch_.Put(std::move(keys_[i]), *std::move(slots_[i].value));
    } else if (slots_[i].changed) {
      batch_.Delete(std::move(keys_[i]));
    }
  }
  SealJournalEntry();
  SealCatalog();
  return std::move(batch_);
}

void Transaction::SealJournalEntry() {
  if (rows_->changes() == 0 && dropped_states_.empty()) {
    return;
  }
  const uint64_t number = system().journal_head() + 1;
  EditSystem().set_journal_head(number);
  journal_entry_ = {rows_->Changed(), rows_, std::move(dropped_states_)};
  batch_.Put(keys::JournalEntry(number),
             journal_entry_->Serialize(std::move(images_)));
}

void Transaction::SealCatalog() {
  if (system_) {
    DQ_CHECK(system_->head() >= catalog_.system.head(), "the head only rises");
    batch_.Put(std::string(keys::kSystem), system_->SerializeAsString());
  }
  for (const auto& [name, source] : sources.changes()) {
    DQ_CHECK(!source || source->queue.head() <= system().head(),
             "every queued LUW has taken its position");
  }
  WriteDefinitions(sources, catalog_.sources, keys::kDefinitions,
                   &Source::definition, batch_);
  WriteDefinitions(subscribers, catalog_.subscribers, keys::kSubscriptions,
                   &Subscriber::subscription, batch_);
  WriteChanges(sources, keys::kQueues, &Source::queue, batch_);
  WriteChanges(subscribers, keys::kPointers, &Subscriber::pointer, batch_);
  const Subscriber nobody;
  for (const auto& [name, subscriber] : subscribers.changes()) {
    const auto before = catalog_.subscribers.find(name);
    WriteViews(before == catalog_.subscribers.end() ? nobody : before->second,
               subscriber ? *subscriber : nobody, batch_);
  }
  WriteChanges(confirmations, keys::kConfirmations, std::identity(), batch_);
  WriteChanges(extractors, keys::kExtractors, std::identity(), batch_);
  WriteChanges(jobs, keys::kJobs, std::identity(), batch_);
}

void Transaction::MoveInto(Catalog& catalog) {
  if (system_) {
    catalog.system = *std::move(system_);
  }
  sources.MoveInto(catalog.sources);
  confirmations.MoveInto(catalog.confirmations);
  subscribers.MoveInto(catalog.subscribers);
  extractors.MoveInto(catalog.extractors);
  jobs.MoveInto(catalog.jobs);
}

}  // namespace deltaq::server
