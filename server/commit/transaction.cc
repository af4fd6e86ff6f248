#include "server/commit/transaction.h"

#include <algorithm>

namespace deltaq::server {
namespace {

template <typename Value, typename Stored>
void WriteChanges(const Overlay<Value>& overlay, std::string_view prefix,
                  Stored stored, storage::WriteBatch& out) {
  for (const auto& [name, value] : overlay.changes()) {
    if (value) {
      out.Put(keys::Named(prefix, name),
              std::invoke(stored, *value).SerializeAsString());
    } else {
      out.Delete(keys::Named(prefix, name));
    }
  }
}

}  // namespace

Transaction::Transaction(const Catalog& catalog, const Limits& limits,
                         absl::Time now)
    : sources(catalog.sources),
      confirmations(catalog.confirmations),
      subscribers(catalog.subscribers),
      extractors(catalog.extractors),
      catalog_(catalog),
      limits_(limits),
      now_(now) {}

stored::System& Transaction::EditSystem() {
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
  const Source* source = sources.Find(definition.name());
  if (source == nullptr || source->definition->id != definition.id) {
    return Error(Reason::kUnknownSource,
                 "DataSource " + definition.name() + " was deleted meanwhile");
  }
  return source;
}

absl::StatusOr<const Subscriber*> Transaction::FindSubscriber(
    const std::string& name) const {
  if (const Subscriber* subscriber = subscribers.Find(name)) {
    return subscriber;
  }
  return UnknownSubscription(name);
}

absl::Status Transaction::ChangePointer(
    const std::string& subscription,
    const std::function<absl::Status(Transitions&)>& change) {
  DQ_ASSIGN(const Subscriber* subscriber, FindSubscriber(subscription));
  Transitions transitions(subscriber->pointer, now_, limits_.request_history);
  DQ_TRY(change(transitions));
  if (transitions.changed()) {
    subscribers.Edit(subscription).pointer = transitions.pointer();
    std::ranges::move(transitions.writes().changes,
                      std::back_inserter(batch.changes));
  }
  return absl::OkStatus();
}

absl::Status Transaction::Fetch(storage::ClaimedStore& store) {
  if (wanted_.empty()) {
    return absl::OkStatus();
  }
  // A store reads and writes sorted keys much faster. They often come in long
  // runs, which suits a merge sort.
  std::ranges::stable_sort(wanted_);
  wanted_.erase(std::unique(wanted_.begin(), wanted_.end()), wanted_.end());
  DQ_ASSIGN(values_, store.Get(wanted_));
  changed_.resize(wanted_.size());
  places_.reserve(wanted_.size());
  for (size_t i = 0; i < wanted_.size(); ++i) {
    places_.emplace(wanted_[i], i);
  }
  return absl::OkStatus();
}

const std::string* Transaction::Value(const std::string& key) const {
  if (const auto place = places_.find(key); place != places_.end()) {
    const std::optional<std::string>& value = values_[place->second];
    return value ? &*value : nullptr;
  }
  const auto found = added_.find(key);
  return found == added_.end() ? nullptr : &found->second;
}

void Transaction::Put(const std::string& key, std::string value) {
  if (const auto place = places_.find(key); place != places_.end()) {
    values_[place->second] = std::move(value);
    changed_[place->second] = true;
  } else {
    added_[key] = std::move(value);
  }
}

void Transaction::PutRows(const std::string& source, Changes& changes) {
  Source& edited = sources.Edit(source);
  changes.counts.AddTo(edited.queue);
  for (auto& [key, row] : changes.rows) {
    if (const std::string* old = edited.copies.empty() ? nullptr : Value(key)) {
      SaveForCopies(edited.copies, key, *old, row, batch);
    }
    Put(key, std::move(row));
  }
}

Appender& Transaction::AppenderOf(const std::string& source) {
  const Source& found = *sources.Find(source);
  return appenders_
      .try_emplace(source, found.definition, found.has_state(), now_,
                   limits_.step_bytes)
      .first->second;
}

void Transaction::Seal() {
  for (auto& [name, appender] : appenders_) {
    appender.Flush(batch);
  }
  batch.changes.reserve(batch.changes.size() + values_.size() + 4);
  for (size_t i = 0; i < values_.size(); ++i) {
    if (changed_[i]) {
      batch.Put(wanted_[i], *std::move(values_[i]));
    }
  }
  for (auto& [key, value] : added_) {
    batch.Put(key, std::move(value));
  }
  if (system_) {
    batch.Put(std::string(keys::kSystem), system_->SerializeAsString());
  }
  WriteChanges(sources, keys::kQueues, &Source::queue, batch);
  WriteChanges(subscribers, keys::kPointers, &Subscriber::pointer, batch);
  WriteChanges(confirmations, keys::kConfirmations, std::identity(), batch);
  WriteChanges(extractors, keys::kExtractors, std::identity(), batch);
}

void Transaction::Publish(Catalog& catalog) {
  if (system_) {
    catalog.system = *std::move(system_);
  }
  sources.MoveInto(catalog.sources);
  confirmations.MoveInto(catalog.confirmations);
  subscribers.MoveInto(catalog.subscribers);
  extractors.MoveInto(catalog.extractors);
}

}  // namespace deltaq::server
